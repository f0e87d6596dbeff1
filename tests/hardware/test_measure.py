"""Arguments, splitting, device profiles and circuit files."""

import json
from pathlib import Path

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, qasm2, qasm3, qpy
from qiskit.circuit import Parameter
from qiskit.primitives import BaseSamplerV2, StatevectorSampler
from qiskit.quantum_info import Operator, random_clifford, state_fidelity
from qiskit_aer import AerSimulator, noise

import qmlcp
from qmlcp import InputError
from qmlcp.hardware import Limits, get_backend, measure, prepare_run, prepared_state, read_circuit
from qmlcp.hardware.compilation import unsupported
from qmlcp.hardware.readout import euler_angles
from tests.hardware.support import bases, born_p_value, fake, ghz, lopsided, spins

PROFILE = """
num_qubits = 3
connectivity = "chain"
t1 = 1e-4
[gates]
rz = {}
sx = {}
cz = { error = 0.03 }
[readout]
one_error = 0.25
"""


class Recording(BaseSamplerV2):
    """A sampler that qmlcp knows nothing about."""

    def __init__(self):
        self.jobs, self.inner = [], StatevectorSampler(seed=np.random.default_rng(0))

    def run(self, pubs, *, shots=None):
        self.jobs.append(pubs)
        return self.inner.run(pubs, shots=shots)


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("ensemble", ["cue", "pauli"])
def test_shots_follow_the_born_rule(ensemble):
    reports = []
    options = {"num_settings": 40, "num_shots": 500, "ensemble": ensemble, "seed": 1}
    record = measure(lopsided(), progress=lambda *done: reports.append(done), **options)
    assert record.settings.ensemble == ensemble and record.calibration is None
    assert born_p_value(record, lopsided()) > 1e-5
    assert born_p_value(record, lopsided().reverse_bits()) < 1e-9
    assert reports == sorted(reports) and reports[-1] == (40, 40)
    assert measure(lopsided(), **options).digest == record.digest
    assert not any(Path().iterdir())


def test_a_clifford_has_clifford_angles():
    rng = np.random.default_rng(0)
    for matrix in (random_clifford(1, seed=rng).to_matrix() for _ in range(150)):
        a, b, c = angles = euler_angles(matrix)
        circuit = QuantumCircuit(1)
        circuit.u(b, c, a, 0)
        assert Operator(circuit).equiv(matrix)
        assert np.sin(2 * angles) == pytest.approx(0, abs=1e-12)


def test_one_seed_gives_independent_shots_under_other_noise():
    def coins(chance):
        model = noise.NoiseModel()
        model.add_all_qubit_quantum_error(noise.amplitude_damping_error(chance), "sx")
        options = {"ensemble": bases("ZZ"), "num_shots": 2000, "seed": 1}
        return measure(ghz(2), AerSimulator(noise_model=model), **options).bits[0, :, 0]

    assert (coins(0.01) == coins(0.02)).mean() == pytest.approx(0.5, abs=0.05)


def test_an_unknown_sampler_is_journaled_with_calibration_amid_each_job():
    sampler = Recording()
    limits = Limits(shots_per_job=1000)
    record = measure(lopsided(), sampler, num_settings=16, num_shots=100, seed=1, limits=limits)
    kinds = [
        [(c.num_nonlocal_gates() > 0, len(values)) for c, values in job] for job in sampler.jobs
    ]
    assert kinds == [[(True, 4), (False, 2), (True, 4)]] * 2
    assert born_p_value(record, lopsided()) > 1e-5
    assert born_p_value(record.calibration, QuantumCircuit(3)) > 1e-5
    assert len(list(Path("qmlcp-runs").glob("*/job-*.npz"))) == 2


@pytest.mark.parametrize(
    ("limit", "jobs"),
    [
        ({}, 2),
        ({"seconds_per_job": 600}, 6),
        ({"bytes_per_job": 66 * 500}, 25),
        ({"instructions_per_job": 200_000}, 8),
    ],
)
def test_each_limit_splits_a_run(limit, jobs):
    sizes = {"num_settings": 10_000, "num_shots": 1000, "limits": Limits(**limit)}
    cost = prepare_run(ghz(2), fake("fake_lima"), **sizes).cost
    assert (cost.jobs, cost.shots) == (jobs, 12_500_000)


def test_the_isa_check_knows_gates_pairs_and_branches():
    target = fake("fake_torino").target
    assert unsupported(ghz(2), target) == "h on qubits [0]"
    circuit = QuantumCircuit(6, 1)
    circuit.cz(0, 1)
    assert unsupported(circuit, target) is None
    with circuit.if_test((0, 1)):
        circuit.cz(2, 5)
    assert unsupported(circuit, target) in ("cz on qubits [2, 5]", "cz on qubits [5, 2]")


def test_the_default_layout_avoids_a_devices_poor_qubits():
    device = fake("fake_torino")
    errors = np.array([device.target["measure"][(q,)].error for q in range(device.num_qubits)])
    chosen = prepare_run(ghz(3), device, num_settings=1, num_shots=1).plan.preparation.qubits
    assert errors[list(chosen)].mean() < np.median(errors) < errors[:3].mean()


def reserved_register():
    circuit = QuantumCircuit(2)
    circuit.add_register(ClassicalRegister(1, "shape"))
    circuit.measure(0, 0)
    circuit.x(0)
    return circuit


def with_parameter():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("theta"), 1)
    return circuit


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"circuit": "ghz"}, "must be a QuantumCircuit"),
        ({"circuit": QuantumCircuit()}, "no qubits"),
        ({"circuit": with_parameter()}, "give a value.*theta"),
        ({"circuit": with_parameter(), "parameters": {"theta": np.nan}}, "finite"),
        ({"parameters": {"phi": 1}}, "no parameter 'phi'"),
        ({"circuit": reserved_register()}, "'shape' is reserved"),
        ({"circuit": ghz(21), "backend": "ion_trap"}, "21 qubits, ion_trap only 20"),
        ({"backend": 3}, "backend must be"),
        ({"backend": "iontrap"}, "ion_trap"),
        ({"backend": "fake_fes"}, "fake_fez"),
        ({"num_shots": 0}, "num_shots"),
        ({"num_settings": None}, "num_settings"),
        ({"num_shots": 10**12}, "over the limit"),
        ({"calibration_settings": -1}, "calibration_settings"),
        ({"ensemble": "haar"}, "ensemble"),
        ({"ensemble": bases("XYZ")}, "3 qubits"),
        ({"qubits": [2]}, "qubits: .*out of range"),
        ({"layout": [0]}, "one physical qubit for each"),
        ({"layout": [0, 20], "backend": "ion_trap"}, "layout: .*out of range"),
        ({"engine": "fast"}, "engine"),
        ({"mode": "queue"}, "batch, session or job"),
        ({"mode": "batch", "backend": StatevectorSampler()}, "belong to Runtime"),
        ({"sampler_options": {"twirl": True}}, "twirl"),
        ({"limits": Limits(shots_per_job=5)}, "shots_per_job"),
        ({"circuit": ghz(3), "limits": Limits(two_qubit_gates=1)}, "2 two-qubit gates"),
        ({"timeout": -1}, "timeout"),
    ],
)
def test_bad_arguments_are_refused(bad, words):
    with pytest.raises(InputError, match=words):
        measure(**{"circuit": ghz(2), "num_settings": 3, "num_shots": 10, **bad})


@pytest.mark.parametrize("name", ["ion_trap", "Superconducting-Chain"])
def test_the_built_in_profiles_are_noisy_but_usable(name):
    assert (
        0.9 < state_fidelity(prepared_state(lopsided(), name), prepared_state(lopsided())) < 0.999
    )


def test_a_profile_gives_the_errors_that_it_states():
    Path("mine.toml").write_text("\ufeff" + PROFILE, "utf-8", newline="\r\n")
    bell = prepared_state(ghz(2), "mine.toml")
    assert state_fidelity(bell, prepared_state(ghz(2))) == pytest.approx(1 - 0.03)
    circuit = QuantumCircuit(3)
    circuit.x([1, 2])
    circuit.delay(100, 2, "us")
    record = measure(circuit, Path("mine.toml"), ensemble=bases("ZZZ"), num_shots=10_000, seed=1)
    assert spins(record)[0] == pytest.approx([1, -0.5, 1 - 1.5 / np.e], abs=0.03)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("cz =", "ms =", "gates.ms"),
        ("0.03", "3", "gates.cz.error"),
        ("t1 =", "T1 =", "T1"),
        ("t1 = 1e-4", "t1 = 1e-4\nt2 = 1", "t2 cannot exceed"),
        ("[gates]", "[gates", "not a TOML"),
        ("t1 =", "version = 2\nt1 =", "version"),
    ],
)
def test_a_bad_profile_is_refused(old, new, words):
    Path("mine.toml").write_text(PROFILE.replace(old, new))
    with pytest.raises(InputError, match=f"mine.toml: .*{words}"):
        get_backend("mine.toml")


@pytest.mark.parametrize("dumps", [qasm2.dumps, qasm3.dumps, None])
def test_circuit_files_are_told_apart_by_content(dumps):
    circuit = lopsided()
    circuit.sx(1)
    circuit.rzz(0.3, 0, 1)
    measured = circuit.measure_all(inplace=False)
    if dumps is None:
        with Path("circuit.txt").open("wb") as file:
            qpy.dump(measured, file)
    else:
        Path("circuit.txt").write_text("\ufeff// µ\n\n" + dumps(measured), "utf-8", newline="\r\n")
    assert Operator(read_circuit("circuit.txt")).equiv(circuit)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"OPENQASM 2.0;\nqreg q[1];\nfoo q[0];", "foo"),
        (b"OPENQASM 3.0;\nqubit q;\nh q[;", "line 3"),
        (b"OPENQASM 3.0;\n$ \x01 `", "not a valid"),
        (b"QISKIT\x0d\x02", "not a valid"),
        (b"\x89PNG\xff", "not a valid"),
    ],
)
def test_a_bad_circuit_file_gets_one_line(content, words, cli):
    Path("bad.qasm").write_bytes(content)
    cli("measure", "bad.qasm").assert_refused("bad.qasm", words)
    assert not Path("bad.npz").exists()


def test_the_command_binds_selects_and_saves(cli):
    Path("tilt.qasm").write_text(qasm3.dumps(with_parameter()))
    options = ["--parameter", "theta=1.2", "--qubits", "1-0", "--num-settings", 20, "--seed", 1]
    assert cli("measure", "tilt.qasm", *options, "--ensemble", "Pauli").status == 0
    record = qmlcp.load("tilt.npz")
    assert born_p_value(record, with_parameter().assign_parameters([1.2]).reverse_bits()) > 1e-5
    cli("measure", "tilt.qasm", *options).assert_refused("tilt.npz already exists")
    assert qmlcp.load("tilt.npz").digest == record.digest
    again = cli("measure", "tilt.qasm", *options, "--ensemble", "tilt.npz", "-o", "again.npz")
    assert again.status == 0 and qmlcp.load("again.npz").settings.matches(record.settings)


def test_the_command_runs_the_same_settings_on_each_backend(cli):
    Path("ghz.qasm").write_text(qasm2.dumps(ghz(3)))
    outcome = cli("measure", "ghz.qasm", "-b", "aer", "-b", "aer", "-b", "ion_trap", "--seed", 1)
    assert outcome.status == 0 and "qmlcp compare ghz-1-aer.npz ghz-2-aer.npz" in outcome.err
    first, *others = map(qmlcp.load, sorted(Path().glob("ghz-*.npz")))
    assert len(others) == 2
    for other in others:
        assert other.digest != first.digest
        assert qmlcp.max_fidelity(first, other).value == pytest.approx(1, abs=0.04)
    assert cli("compare", *sorted(Path().glob("ghz-*.npz")), "--min-fidelity", 0.8).status == 0


def test_certify_uses_the_runs_calibration(cli):
    Path("mine.toml").write_text(PROFILE)
    Path("bell.qasm").write_text(qasm2.dumps(ghz(2)))
    assert cli("measure", "bell.qasm", "-b", "mine.toml", "--seed", 1).status == 0
    check = ["certify", "bell.npz", "--target", "bell.qasm", "--min-fidelity", 0.8]
    expected = {"pass": ["--assume", "calibration"], "unresolved": [], "fail": ["--raw"]}
    for outcome, options in expected.items():
        assert json.loads(cli(*check, *options, "--json", "-").out)["verdict"]["outcome"] == outcome


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--qubits", "a"], "--qubits"),
        (["--limit", "jobs=3"], "settings_per_job"),
        (["--sampler-option", "twirling"], "NAME=VALUE"),
        (["--sampler-option", "twirling.gates=true"], "twirling.gates"),
        (["--ensemble", "haar"], "no file haar"),
        (["-o", "nowhere/run.npz"], "no folder"),
        (["--journal", "."], "in use"),
    ],
)
def test_the_command_refuses_bad_options(options, words, cli):
    Path("ghz.qasm").write_text(qasm2.dumps(ghz(2)))
    cli("measure", "ghz.qasm", *options).assert_refused(words)


def test_a_dry_run_only_shows_the_cost(cli):
    Path("ghz.qasm").write_text(qasm2.dumps(ghz(2)))
    outcome = cli("measure", "ghz.qasm", "-b", "fake_lima", "--dry-run")
    assert outcome.out.startswith("1 job to fake_lima: 500 settings and 125 for calibration")
    assert not Path("ghz.npz").exists()
