"""``Fit``: a fitted quench, with its parameters, its states and its page."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError
from qmlcp.fitting import page
from qmlcp.fitting.chain_file import chain_table
from qmlcp.fitting.curves import curves
from qmlcp.fitting.departures import Departure
from qmlcp.fitting.goodness import Misfit
from qmlcp.fitting.uncertainty import ASTRAY, UNDETERMINED, Uncertainty, student_bounds
from qmlcp.fitting.windows import Window
from qmlcp.records import Estimate, Record, Subsystem
from qmlcp.report.document import Document, estimate_entries, header, record_entry
from qmlcp.report.layout import Layout
from qmlcp.report.result import Reportable
from qmlcp.simulation import Hamiltonian, Noise, evolve

if TYPE_CHECKING:
    from qmlcp.simulation.states import EvolvedState

# The evolutions that carry a fit's errors into an entropy.
_NUM_REPLICATES = 20
# An entropy is unresolved if such a step in an undetermined direction moves it by so many bits.
_PROBE, _NOTICED = 0.3, 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Reportable):
    """What ``fit`` found. Print it, or save it with ``to_json`` or ``to_html``.

    Attributes:
        records, times: as they were given.
        log_likelihood: of all shots, in nats; for a long chain, summed over its windows.
        departures: the parameters that best explain how the device differs from the nominal
            model, the most significant first.
        p_value: the chance that shots from the fitted model would agree with it this badly.
        misfits: the correlators that the fitted model explains worst.
        missing_terms: up to three Pauli terms that would improve it, as ``free`` takes them.
    """

    records: list[Record]
    times: list[float]
    log_likelihood: float
    departures: list[Departure]
    p_value: float
    misfits: list[Misfit]
    missing_terms: list[str]
    _uncertainty: Uncertainty
    _window: Window

    @property
    def free(self) -> tuple[str, ...]:
        """The names of what was fitted."""
        return self._uncertainty.freedom.names

    @cached_property
    def parameters(self) -> Mapping[str, Estimate]:
        """Each group and collective parameter by name. One that was not free is unresolved."""
        return {name: estimate for name, (estimate, _, _) in self._readings.items()}

    def covariance(self, *names: str) -> np.ndarray:
        """The covariance of the named parameters, each flattened, in the order given.

        The rows and columns of unresolved ones are infinite.
        """
        if not names or {*names} - {*self.parameters}:
            raise InputError(f"covariance takes names from {list(self.parameters)}, got {names}")
        deviations = self._uncertainty.deviations
        errors = [self._readings[name][2] @ deviations.T for name in names]
        rows = np.concatenate([part.reshape(-1, len(deviations)) for part in errors])
        resolved = np.concatenate([self.parameters[name].resolved for name in names], axis=None)
        return np.where(np.outer(resolved, resolved), rows @ rows.T, np.inf)

    @cached_property
    def chain(self) -> Hamiltonian:
        """The fitted Hamiltonian: a chain of the nominal kind, unless terms were added to it."""
        return self._uncertainty.freedom.model.chain(self._values)

    @cached_property
    def noise(self) -> Noise:
        """The fitted noise."""
        return self._uncertainty.freedom.model.noise(self._values)

    @property
    def centre(self) -> Document:
        """The fitted quench as the keys of a class in a data recipe, or of a chain's file."""
        quench = self._uncertainty.freedom.model.nominal_quench
        return chain_table(self.chain, self.noise, quench.amplitudes)

    def states(self, times: ArrayLike, *, tolerance: float = 1e-4) -> list[EvolvedState]:
        """The fitted model's state at each time, as from ``simulation.evolve``."""
        return self._evolved(self._values, times, tolerance)

    def state_for(self, record: Record) -> EvolvedState:
        """The state at the time of one of ``records``, or at a record's ``provenance["time"]``."""
        times = {own.digest: time for own, time in zip(self.records, self.times, strict=True)}
        time = times.get(record.digest, record.provenance.get("time"))
        if not isinstance(time, int | float):
            raise InputError(
                "the record was not fitted and does not say when it was taken; give "
                "theory=fit.states([time])[0]"
            )
        return self.states([time])[0]

    def renyi_entropy(self, times: ArrayLike, subsystem: Subsystem = None) -> Estimate[np.ndarray]:
        """The fitted model's S2 at each time in bits, with the errors of its parameters.

        It is only as right as the model: look at ``p_value`` first.
        """
        own = self._uncertainty

        def entropies(shifts: np.ndarray) -> np.ndarray:
            states = self._evolved(own.freedom.values(shifts), times, 1e-4)
            return np.array([state.renyi_entropy(subsystem) for state in states])

        blocks = np.array_split(own.deviations, min(_NUM_REPLICATES, len(own.deviations)))
        steps = np.sqrt(len(blocks)) * np.array([block.sum(axis=0) for block in blocks])
        # All replicates move together, so that none has negative noise.
        origin = np.maximum(own.shifts, own.freedom.bounds()[0] - steps.min(axis=0))
        value = entropies(own.shifts)
        stderr = np.std([entropies(origin + step) for step in steps], axis=0, ddof=1)
        for direction in own.unseen.T:
            moved = (entropies(own.shifts + sign * _PROBE * direction) for sign in (1, -1))
            stderr[np.any([abs(other - value) > _NOTICED for other in moved], axis=0)] = np.inf
        reason = np.where(np.isinf(stderr), UNDETERMINED, "" if own.converged else ASTRAY)
        bounds = partial(student_bounds, value, stderr, len(blocks) - 1, 0.0, np.inf)
        return Estimate(value, stderr, f"fitted model; {own.method}", reason, bounds=bounds)

    def _evolved(
        self, values: np.ndarray, times: ArrayLike, tolerance: float
    ) -> list[EvolvedState]:
        model = self._uncertainty.freedom.model
        chain, initial = model.chain(values), model.nominal_quench.amplitudes
        return evolve(chain, times, noise=model.noise(values), initial=initial, tolerance=tolerance)

    @cached_property
    def _values(self) -> np.ndarray:
        return self._uncertainty.freedom.values(self._uncertainty.shifts)

    @cached_property
    def _readings(self) -> dict[str, tuple[Estimate, np.ndarray, np.ndarray]]:
        return self._uncertainty.readings()

    def _build_document(self) -> Document:
        model = self._uncertainty.freedom.model
        parameters = {
            name: {
                "nominal": nominal.tolist(),
                "fitted": estimate_entries(estimate, page.LEVEL),
                "unit": model.unit_of(name),
            }
            for name, (estimate, nominal, _) in self._readings.items()
        }
        return header("fit", page.LEVEL) | {
            "verdict": None,
            "warnings": [] if self._uncertainty.converged else [f"{ASTRAY.capitalize()}."],
            "times": self.times,
            "records": [record_entry(record) for record in self.records],
            "initial_populations": (abs(model.nominal_quench.amplitudes[:, 1]) ** 2).tolist(),
            "free": list(self.free),
            "method": self._uncertainty.method,
            "p_value": self.p_value,
            "log_likelihood": self.log_likelihood,
            "departures": [asdict(d) | {"unit": model.unit_of(d.name)} for d in self.departures],
            "misfits": [
                {"label": m.label, "time": m.time, "excess": estimate_entries(m.excess, page.LEVEL)}
                for m in self.misfits
            ],
            "missing_terms": self.missing_terms,
            "parameters": parameters,
            "relative_fields": model.blind and "fields" in self._uncertainty.freedom.whole,
            "centre": self.centre,
            "curves": curves(
                model, self._values, self._window, self.records, self.times, page.LEVEL
            ),
        }

    @staticmethod
    def arrange(document: Document) -> Layout:
        return page.layout(document)
