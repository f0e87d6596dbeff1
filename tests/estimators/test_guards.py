"""Records that break the estimators' assumptions give no silent number."""

import subprocess
import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import UGate
from qiskit.primitives import StatevectorSampler

import qmlcp
from qmlcp import InputError, Record
from qmlcp.records import Settings
from tests.estimators.twins import assert_within, ghz, measured
from tests.states.twins import random_state


def rotations(polar, azimuth):
    angles = zip(polar.ravel(), azimuth.ravel(), strict=True)
    return np.reshape([UGate(a, 0, b).to_matrix() for a, b in angles], (*polar.shape, 2, 2))


def unfit_settings(kind):
    rng = np.random.default_rng(0)
    azimuth = rng.uniform(0, 2 * np.pi, (300, 3))
    if kind == "only Z":
        return Settings.from_bases(np.full((300, 3), 2))
    if kind == "no Y":
        return Settings.from_bases(rng.choice([0, 2], (300, 3)))
    if kind == "uniform angle":
        return Settings.from_unitaries(rotations(rng.uniform(0, np.pi, (300, 3)), azimuth))
    if kind == "real rotations":
        return Settings.from_unitaries(rotations(np.arccos(azimuth / np.pi - 1), 0 * azimuth))
    return Settings.draw("cue", 300, 1, rng)[:, [0, 0, 0]]


@pytest.mark.parametrize("kind", ["only Z", "no Y", "uniform angle", "real rotations", "global"])
def test_settings_that_are_not_random_are_refused_or_unresolved(kind):
    record = measured(ghz(3), unfit_settings(kind), 20)
    for estimator, *arguments in [(qmlcp.purity,), (qmlcp.fidelity, ghz(3))]:
        try:
            found = estimator(record, *arguments)
            # X and Z alone bound a GHZ state's fidelity, and for a perfect one the bounds meet.
            assert not found.resolved or (found.slack and found.value == pytest.approx(1))
        except InputError as error:
            assert "not random" in str(error)


def test_settings_chosen_for_a_string_give_its_value():
    bases = np.random.default_rng(0).integers(3, size=(400, 9))
    bases[::30] = 0
    found = qmlcp.expectation(measured(ghz(9), Settings.from_bases(bases), 1), "X" * 9)
    assert found.value == pytest.approx(1)


def test_fixed_settings_are_noticed_without_the_unitaries():
    record = Record(measured(ghz(3), unfit_settings("only Z"), 50).bits)
    assert all("far above 1" in reason for reason in qmlcp.purities(record, "prefixes").reason)


@pytest.mark.parametrize("order", ["in a row", "in rounds"])
def test_the_repeats_of_a_setting_count_as_one_setting(order):
    record = measured(random_state(6, 1, seed=0), 60, 40)
    split = Record(record.bits.reshape(240, 10, 6), record.unitaries.repeat(4, axis=0))
    if order == "in rounds":
        split = split[np.arange(240).reshape(60, 4).T.ravel()]
    whole, merged = qmlcp.purity(record, [0, 1]), qmlcp.purity(split, [0, 1])
    assert (merged.value, merged.stderr) == pytest.approx((whole.value, whole.stderr))


def sampled(num_qubits, num_settings, num_shots, seed, tilt=0.0):
    """A GHZ state through Qiskit's own sampler: its result, and the unitaries."""
    circuit, angles = QuantumCircuit(num_qubits), ParameterVector("a", 2 * num_qubits)
    circuit.ry(np.pi / 2 + tilt, 0)
    circuit.cx(0, range(1, num_qubits))
    for q in range(num_qubits):
        circuit.u(angles[q], 0, angles[num_qubits + q], q)
    circuit.measure_all()
    shares = np.random.default_rng(0).random((2, num_settings, num_qubits))
    polar, azimuth = np.arccos(1 - 2 * shares[0]), 2 * np.pi * shares[1]
    pub = (circuit, np.hstack([polar, azimuth]))
    bits = StatevectorSampler(seed=seed).run([pub], shots=num_shots).result()[0].data.meas
    return bits, rotations(polar, azimuth)


@pytest.mark.parametrize("tilt", [0, 1.2])
def test_one_seed_replayed_across_settings_is_refused(tilt):
    bits, unitaries = sampled(2, 100, 150, seed=1, tilt=tilt)
    with pytest.raises(InputError, match="replay"):
        qmlcp.purity(Record.from_counts(bits, unitaries=unitaries), [0])


def test_a_replay_shows_in_the_counts_of_an_entangled_qubit():
    bits, _ = sampled(2, 100, 150, seed=1)
    with pytest.raises(InputError, match="replayed"):
        qmlcp.purity(Record.from_counts([bits.get_counts(i) for i in range(100)]), [0])


def test_one_seed_replayed_across_platforms_is_refused():
    a = measured(ghz(6), 400, 20)
    same, other = (measured(ghz(6), a.settings, 20, seed) for seed in (1, 2))
    noisy = measured(ghz(6), a.settings, 20, seed=1, flips=(0.03, 0.03))
    shuffled = Record(same.bits[:, ::-1], a.settings)
    for replay in (same, noisy, shuffled):
        with pytest.raises(InputError, match=r"identical|replayed"):
            qmlcp.overlap(same, replay)
    assert_within(qmlcp.overlap(same, other), 1, error_below=0.12)


@pytest.mark.parametrize(("num_shots", "known"), [(8, True), (100, False)])
def test_a_record_joined_to_its_own_copy_is_refused(num_shots, known):
    twice = measured(ghz(4), 100, num_shots)[[*range(100)] * 2]
    with pytest.raises(InputError, match="identical shots"):
        qmlcp.purity(twice if known else Record(twice.bits))


@pytest.mark.parametrize("num_qubits", [1, 2, 3, 6])
@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_honest_records_pass_the_guards_sorted_or_not(num_qubits, ensemble):
    states = [np.eye(2**num_qubits)[0], ghz(num_qubits), np.eye(2**num_qubits) / 2**num_qubits]
    sizes = [(16, 16), (50, 17), (200, 4), (500, 20), (100, 300)]
    for seed, (state, size) in enumerate((state, size) for state in states for size in sizes):
        a = measured(state, *size, seed, ensemble=ensemble)
        b = measured(state, a.settings, size[1], seed + 100)
        ordered = np.sort(b.words.reshape(size), axis=1).reshape(-1, 1)
        b = Record.from_words(ordered, b.shots, num_qubits, a.settings)
        assert "far above" not in qmlcp.max_fidelity(a, b).reason


def test_the_estimators_load_no_heavy_library():
    script = (
        "import sys, numpy, qmlcp.estimators as e, qmlcp;"
        "e.purity(qmlcp.Record(numpy.arange(60).reshape(4, 5, 3) % 2)).interval();"
        "print(*{'qiskit', 'torch', 'scipy.stats', 'qutip', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
