"""The schedule for a target state: direct fidelity estimation."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
import stim

from qmlcp.design.schedule import Draw, Schedule, equal_shots
from qmlcp.errors import InputError
from qmlcp.files import check_size
from qmlcp.records import Settings
from qmlcp.records.target_settings import TargetSettings
from qmlcp.states.clifford_form import CliffordForm
from qmlcp.states.forms import cheapest_form, is_pure
from qmlcp.states.limits import NotExact
from qmlcp.states.pauli_chains import PauliChain
from qmlcp.states.state import State

MAX_COST = 1e4
"""The most shots per unit variance: 11 million shots, about one full job, then give 0.03."""

MAX_SETTINGS = 5000

# Sampled chances add an eighth of the variance of the shots, from at most so many strings.
_POOL_SHARE, _MAX_POOL = 8, 2**19

_INSTEAD = "measure in random settings, and judge a subsystem, or assume 'short-range'"


class TargetSchedule(Schedule):
    """Pauli strings drawn by their size in a pure target, with random flips of the readout.

    Each run draws its own strings, and its record knows them.
    """

    kind = "target"

    def __init__(self, form: CliffordForm) -> None:
        self.form, self.num_qubits = form, form.num_qubits

    @classmethod
    def of(cls, target: State) -> TargetSchedule:
        """Refuse a target that is mixed, or whose cost is unknown or too high."""
        if not is_pure(target):
            raise InputError(
                "settings can be chosen only for a pure target, and this one is mixed, or is a "
                "part of a larger state; measure all of its qubits, or use random settings"
            )
        if (form := cheapest_form(target)) is None:
            raise InputError(
                "settings cannot be chosen for this target, which is neither a Clifford circuit "
                f"with a few other gates nor a chain of little entanglement; {_INSTEAD}"
            )
        if (chosen := cls(form)).cost > MAX_COST:
            raise InputError(
                f"settings chosen for this target would need {chosen.shots(0.03):.0e} shots for a "
                f"standard error of 0.03, as it is far from any stabilizer state; {_INSTEAD}"
            )
        return chosen

    @property
    def cost(self) -> float:
        """The most that one shot's variance can be: the square of the sum of |<P>| / 2^N."""
        return self.form.norm**2 * (1 + self.form.is_sampled / _POOL_SHARE)

    @property
    def summary(self) -> str:
        kind = "stabilizer state" if self.form.is_stabilizer else "state"
        frame = "" if self.form.frame is None else " behind one-qubit gates"
        return f"direct fidelity estimation of a {self.num_qubits}-qubit {kind}{frame}"

    @property
    def costs(self) -> dict[str, float]:
        return {"this schedule": self.cost}

    @property
    def least_shots(self) -> int:
        return math.ceil(32 * self.cost - 1e-6)

    @staticmethod
    def shots_per_setting(total_shots: int) -> int:
        """Both kinds of noise fall as the budget grows: 10,000 shots make 500 settings of 20."""
        return equal_shots(total_shots, min(math.isqrt(25 * total_shots), MAX_SETTINGS))

    def _draw(self, total_shots: int, rng: np.random.Generator) -> Draw:
        num_shots = self.shots_per_setting(total_shots)
        return Draw(self.settings(total_shots // num_shots, num_shots, rng), num_shots)

    def settings(
        self, num_settings: int, num_shots: int, rng: np.random.Generator
    ) -> TargetSettings:
        """So many settings, which are to take ``num_shots`` each."""
        check_size(64 * num_settings * self.num_qubits, "the settings")
        pool = _POOL_SHARE * num_settings * max(num_shots / self.form.norm**2, 1)
        letters, values, distribution = self.form.draw(num_settings, min(int(pool), _MAX_POOL), rng)
        supports = letters > 0
        # A qubit outside the string gets a random basis, which serves local estimates.
        bases = np.where(supports, letters - 1, rng.integers(3, size=letters.shape))
        flips = rng.random(letters.shape) < 0.5
        values = np.where(np.logical_xor.reduce(flips & supports, axis=1), -values, values)
        return TargetSettings(self.form.settings(bases, flips), supports, values, distribution)

    def _fields(self) -> dict[str, object]:
        clifford, frame = self.form.clifford, self.form.frame
        outputs = [] if clifford is None else [clifford.x_output, clifford.z_output]
        return {
            "clifford": [[str(output(q)) for q in range(self.num_qubits)] for output in outputs],
            "core": [*map(_pairs, self.form.core.tensors)],
            "frame": None if frame is None else _pairs(frame),
        }

    @classmethod
    def _restored(cls, fields: Mapping[str, object]) -> Self:
        try:
            return cls(_form(**fields))  # type: ignore[arg-type]  # Any other type is refused below.
        except (TypeError, ValueError, IndexError, NotExact) as error:
            raise InputError(f"the schedule is damaged: {error}") from error


def _pairs(array: np.ndarray) -> list:
    return (np.stack([array.real, array.imag], axis=-1) + 0.0).tolist()


def _form(clifford: list[list[str]], core: list, frame: list | None) -> CliffordForm:
    tableau, layer = None, None
    if clifford:
        xs, zs = ([*map(stim.PauliString, strings)] for strings in clifford)
        tableau = stim.Tableau.from_conjugated_generators(xs=xs, zs=zs)
    if frame is not None:
        layer = Settings.from_unitaries([np.array(frame, float) @ [1, 1j]]).unitaries[0]
    form = CliffordForm(tableau, PauliChain([np.array(t, float) @ [1, 1j] for t in core]), layer)
    if form.num_qubits < max(len(core), 1) or (frame is not None and len(frame) != form.num_qubits):
        raise ValueError("its parts differ in their number of qubits")
    return form
