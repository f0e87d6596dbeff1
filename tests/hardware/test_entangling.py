"""Readouts with entangling gates on a dense state, against Aer's sampler."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qmlcp import design_shadow, measure
from qmlcp.hardware import prepare_run
from qmlcp.hardware.compilation import place
from qmlcp.hardware.readout import ReadoutCircuit
from qmlcp.hardware.simulator import entangling, shots
from tests.hardware.support import DAMPING, LOPSIDED_PAIR, READOUT, aer, fake, ghz, lopsided
from tests.hardware.support import same_distribution_p_value as p_value


def template(pairs):
    angles = iter(ParameterVector("angle", 3 + 4 * len(pairs)))
    circuit = QuantumCircuit(3)
    for qubit in range(3):
        circuit.ry(next(angles), qubit)
    for pair in pairs:
        circuit.cx(*pair)
        for qubit in pair:
            circuit.rz(next(angles), qubit)
            circuit.rx(next(angles), qubit)
    return circuit


def entangling_run(circuit, backend, **options):
    """A run whose settings alternate between two entangling circuits."""
    sizes = {"num_settings": 10, "num_shots": 1500, "calibration_settings": 0, "seed": 1}
    run = prepare_run(circuit, backend, **sizes, **options)
    rng, readouts = np.random.default_rng(0), []
    for i, pairs in enumerate([[(2, 0), (0, 2), (1, 2)], [(1, 0)]]):
        placed = place(template(pairs), range(3), run.device, run.plan.preparation.qubits)
        values = rng.uniform(0, 6, (5, placed.circuit.num_parameters))
        readouts.append(ReadoutCircuit(placed, np.arange(i, 10, 2), values))
    plan = replace(run.plan, readouts=readouts)
    return replace(run, plan=plan)


def with_a_spectator():
    circuit = QuantumCircuit(4).compose(lopsided(), [3, 0, 1])
    circuit.cry(1.1, 0, 2)
    return circuit


@pytest.mark.parametrize(
    ("backend", "options", "engine"),
    [
        (lambda: None, {}, "state vector"),
        (lambda: aer(readout=READOUT), {}, "state vector"),
        (lambda: aer(measure=DAMPING), {}, "density matrix"),
        (lambda: aer(sx=DAMPING, cx=LOPSIDED_PAIR, readout=READOUT), {}, "density matrix"),
        (lambda: fake("fake_manila"), {"layout": [2, 4, 1, 0]}, "density matrix"),
    ],
)
def test_the_shots_have_the_samplers_distribution(backend, options, engine, monkeypatch):
    monkeypatch.setattr(entangling, "_BATCH_SETTINGS", 3)
    monkeypatch.setattr(entangling, "_BATCH_ENTRIES", 128)
    run = entangling_run(with_a_spectator(), backend(), qubits=[3, 0, 1], **options)
    fast, slow = run.execute(), replace(run, _direct=False).execute()
    assert (fast.provenance["engine"], slow.provenance["engine"]) == (engine, "sampler")
    assert p_value(fast, slow) > 1e-5
    assert p_value(fast[::-1], slow) < 1e-9


def test_the_state_is_evolved_once_for_all_readouts(monkeypatch):
    calls, evolve = [], shots.evolve
    monkeypatch.setattr(shots, "evolve", lambda *a, **k: calls.append(a) or evolve(*a, **k))
    entangling_run(lopsided(), "ion_trap").execute()
    assert len(calls) == 1


def test_single_shots_of_a_large_mixed_state_go_to_the_sampler():
    design = design_shadow([[0, 1, 2]], 11, method="pinned")
    options = {"ensemble": design, "num_settings": 2, "calibration_settings": 0}
    records = [measure(ghz(11), aer(sx=DAMPING), num_shots=shots, **options) for shots in (1, 100)]
    assert [record.provenance["engine"] for record in records] == ["sampler", "density matrix"]
