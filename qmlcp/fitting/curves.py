"""Entropy and fidelity against time, for the shots, the nominal model and the fitted one."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from qmlcp.errors import InputError
from qmlcp.estimators import fidelity, renyi_entropy
from qmlcp.fitting.evolution import noise_steps, region_states, window_tensor
from qmlcp.fitting.parameters import QuenchModel
from qmlcp.fitting.windows import MAX_NOISY_QUBITS, WIDTH, Window
from qmlcp.records import Record
from qmlcp.report.document import Document, estimate_entries
from qmlcp.states import paulis

_NUM_POINTS = 25


def curves(
    model: QuenchModel,
    values: np.ndarray,
    window: Window,
    records: Sequence[Record],
    times: Sequence[float],
    level: float,
) -> Document:
    """S2 of the first half of the chain, and the fidelity to the nominal state without noise.

    A wide chain is represented by its first few qubits, which the first ``window`` simulates.
    """
    narrow = model.num_qubits <= MAX_NOISY_QUBITS
    window = window if narrow else Window(range(WIDTH), window.region)
    size = len(window.qubits)
    part = max(size // 2, 1) if narrow else size
    grid = np.union1d(np.linspace(0, max(times), _NUM_POINTS), times)
    lines: Document = {name: {"entropy": [], "fidelity": []} for name in ("nominal", "fitted")}
    measured: list[Document | None] = [None] * len(records)
    ideal = region_states(model.quench(model.nominal * ~model.is_noise, window.region), grid, None)
    models = (_tensors(model, own, window, grid) for own in (model.nominal, values))
    for time, vector, *tensors in zip(grid, ideal, *models, strict=True):
        target = vector if narrow else window.reduced(vector)
        pure = paulis.pauli_tensor(target)
        for line, tensor in zip(lines.values(), tensors, strict=True):
            purity = np.square(tensor[: 4**part]).sum(dtype=float) / 2**part
            line["entropy"].append(float(0.0 - np.log2(purity)))
            line["fidelity"].append(float(tensor @ pure / 2**size))
        for index in np.flatnonzero(np.equal(times, time)).tolist():
            measured[index] = _measured(records[index], target, part, level)
    qubits = {"entropy": list(range(part)), "fidelity": list(range(size))}
    return {"qubits": qubits, "times": grid.tolist(), **lines, "measured": measured}


def _tensors(
    model: QuenchModel, values: np.ndarray, window: Window, times: np.ndarray
) -> Iterator[np.ndarray]:
    """The window's Pauli tensor at each time, as the readout sees it."""
    quench = model.quench(values, window.region)
    steps = noise_steps(model, values, times) if quench.noise.mixes else None
    factors = [np.array([1, *[shrink] * 3], "f4") for shrink in quench.shrink[window.places]]
    damping = reduce(np.kron, factors[::-1])
    return (window_tensor(state, window) * damping for state in region_states(quench, times, steps))


def _measured(record: Record, target: np.ndarray, part: int, level: float) -> Document | None:
    """The model-free estimates on the target's qubits, or None if the settings give none."""
    size = paulis.count_qubits(target)
    settings = record.local_settings("a fit")
    assert settings is not None
    words = record.words[:, :1] & np.uint64(2**size - 1)
    first = Record.from_words(words, record.shots, size, settings[:, :size])
    try:
        estimates = {
            "entropy": renyi_entropy(first, range(part)),
            "fidelity": fidelity(first, target),
        }
    except InputError:
        return None
    return {name: estimate_entries(estimate, level) for name, estimate in estimates.items()}
