"""A compiled circuit on a simulated device whose errors are all scaled by one factor."""

from functools import cache

import numpy as np

from qmlcp.hardware.circuits import used_qubits
from qmlcp.hardware.compilation import Placed
from qmlcp.hardware.devices import Device
from qmlcp.hardware.readout import bound_readout, compile_readouts
from qmlcp.hardware.simulator.noisy_gates import NoisyGates
from qmlcp.hardware.simulator.shots import readout_effects
from qmlcp.records import Settings
from qmlcp.states.circuits import CircuitState
from qmlcp.states.dense import MixedState
from qmlcp.states.readout import bias_and_axes, rotations
from qmlcp.states.steps import Process, Step

# The readout circuit and the noise take longer to build than an instance to simulate, and depend
# only on the device and on where the circuit lands.
_PLACES: dict[tuple[int, tuple[int, ...], frozenset], tuple[Device, Placed, NoisyGates]] = {}


class ScaledDevice:
    """At ``scale`` 1 it is the device of ``qmlcp.measure``, and at 0 it is ideal."""

    def __init__(self, device: Device, preparation: Placed, scale: float) -> None:
        key = (id(device), preparation.qubits, frozenset(used_qubits(preparation.circuit)))
        if key not in _PLACES:
            width = len(preparation.qubits)
            settings = Settings.draw("cue", 1, width, np.random.default_rng(0))
            (readout,) = compile_readouts(settings, None, preparation.qubits, device)
            gates = NoisyGates.of(device, [preparation.circuit, readout.placed.circuit])
            _PLACES[key] = device, readout.placed, gates
        _, self._readout, self._gates = _PLACES[key]
        self._preparation, self._scale = preparation, scale

    def prepared(self) -> MixedState:
        """The prepared state."""
        measured = self._preparation.qubits
        steps = self._scaled(self._gates.steps(self._preparation.circuit))
        return MixedState(CircuitState(steps, measured).pauli_tensor(range(len(measured))))

    def effects(self, axes: np.ndarray) -> np.ndarray:
        """(settings, N, 2, 2), the effects of bit 0 when the device measures along ``axes``."""
        circuit, measured = self._readout
        values = bound_readout(self._readout, np.arange(len(axes)), rotations(axes)).values
        steps = self._gates.steps(circuit, values) + self._gates.before_measuring(measured)
        zero, one = self._gates.readout_errors(measured).T
        confusion = _power(np.array([[1 - zero, zero], [one, 1 - one]]).T, self._scale)
        flips = confusion[:, [1, 0], [0, 1]]
        return readout_effects(self._scaled(steps), measured, flips, len(axes))

    def shrink(self) -> np.ndarray:
        """(N,), the mean factor by which the measurement shortens each Bloch vector."""
        directions = np.concatenate([np.eye(3), -np.eye(3)])
        axes = np.repeat(directions[:, None], len(self._readout.qubits), axis=1)
        return (bias_and_axes(self.effects(axes))[1] * axes).sum(axis=2).mean(axis=0)

    def _scaled(self, steps: list[Step]) -> list[Step]:
        @cache
        def scaled(process: Process) -> Process:
            return (
                process if process.resets else Process(None, _power(process.transfer, self._scale))
            )

        return [
            Step(
                scaled(action)
                if isinstance(action, Process) and action.unitary is None
                else action,
                on,
            )
            for action, on in steps
        ]


def _power(channel: np.ndarray, scale: float) -> np.ndarray:
    """The channel repeated ``scale`` times, the last time with the probability that is left."""
    whole, part = divmod(scale, 1)
    repeated = np.linalg.matrix_power(channel, int(whole))
    return (1 - part) * repeated + part * channel @ repeated
