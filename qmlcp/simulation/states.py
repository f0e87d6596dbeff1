"""The states that engines return."""

from collections.abc import Callable
from functools import partial

import numpy as np

from qmlcp.progress import task
from qmlcp.records import LocalSettings, Record, Seed
from qmlcp.records.seeds import settings_and_shots
from qmlcp.simulation.quench import Quench
from qmlcp.states.dense import MixedState, VectorState
from qmlcp.states.paulis import pauli_tensor
from qmlcp.states.state import State
from qmlcp.states.views import ShrunkState


class EvolvedState(ShrunkState):
    """A quench at one time. Every method includes the noise's measurement shrink.

    Attributes:
        time: in seconds.
        engine: the name of the engine that computed it.
        truncation_error: the weight that the ``mps`` engine has discarded so far; otherwise 0.
        tensor_bytes: the memory that its matrix product state takes; otherwise 0.
    """

    truncation_error = 0.0
    tensor_bytes = 0

    def __init__(
        self, quench: Quench, time: float, engine: str, expand: Callable[[], State], pure: bool
    ) -> None:
        super().__init__(expand, quench.shrink, pure)
        self.time, self.engine, self._quench = float(time), engine, quench

    @task("Measuring")
    def measure(
        self,
        *,
        num_settings: int | None = None,
        num_shots: int,
        ensemble: str | Record = "cue",
        seed: Seed = None,
    ) -> Record:
        """A randomized measurement with "cue" or "pauli" settings, or with those of a Record.

        One seed gives every state the same settings, and different states independent shots.
        """
        if isinstance(ensemble, Record):
            ensemble.local_settings("measuring a simulated state")
        source = (self._quench.digest, self.engine, repr(self.time))
        settings, rng = settings_and_shots(ensemble, num_settings, self.num_qubits, seed, *source)
        assert isinstance(settings, LocalSettings)
        words = self.sample(settings.axes, num_shots, rng)
        provenance = {
            "source": "simulation",
            "chain": type(self._quench.chain).__name__,
            "engine": self.engine,
            "time": self.time,
            "seed": seed if isinstance(seed, int | np.integer) else None,
        }
        shots = np.full(len(settings), num_shots)
        return Record.from_words(words, shots, self.num_qubits, settings, provenance=provenance)

    def _defining(self) -> list[np.ndarray]:
        name = f"{self._quench.digest} {self.time!r}"
        return [np.frombuffer(name.encode(), np.uint8), self.shrink]

    def __repr__(self) -> str:
        return f"<State: {self.num_qubits} qubits at {self.time:g} s, {self.engine} engine>"


def vector_state(
    quench: Quench,
    time: float,
    engine: str,
    amplitudes: np.ndarray,
    where: np.ndarray | slice = slice(None),
) -> EvolvedState:
    """A pure state, kept as its ``amplitudes`` on the basis states ``where``."""
    expand = partial(_scattered, amplitudes, where, quench.num_qubits)
    return EvolvedState(quench, time, engine, expand, pure=True)


def mixed_state(
    quench: Quench, time: float, engine: str, matrix: Callable[[], np.ndarray]
) -> EvolvedState:
    """A mixed state, kept in the engine's form, from which ``matrix`` gives Re(rho) + Im(rho)."""
    return EvolvedState(quench, time, engine, partial(_transformed, matrix), pure=False)


def _scattered(amplitudes: np.ndarray, where: np.ndarray | slice, num_qubits: int) -> State:
    vector = np.zeros(2**num_qubits, complex)
    vector[where] = amplitudes / np.linalg.norm(amplitudes)
    return VectorState(vector)


def _transformed(matrix: Callable[[], np.ndarray]) -> State:
    tensor = pauli_tensor(matrix())
    tensor /= tensor[0]
    return MixedState(tensor)
