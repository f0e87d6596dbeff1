"""Faults that users of other tools have met, ruled out on every route to a result."""

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Parameter
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Batch, Sampler, Session

import qmlcp
from qmlcp.hardware import Limits, measure, prepare_run, prepared_state, resume
from tests.hardware.support import bases, born_p_value, fake, ghz, lopsided, spins

HERON, EAGLE = "fake_torino", "fake_sherbrooke"
ROUTES = {
    "fast": lambda: {},
    "heron batch": lambda: {"backend": fake(HERON), "mode": "batch"},
    "eagle session": lambda: {"backend": fake(EAGLE), "mode": "session"},
}
# With these, Runtime builds the noise of the whole device for every PUB.
CALLERS_OWN = {
    "heron session": lambda: {"backend": Session(fake(HERON))},
    "eagle batch": lambda: {"backend": Sampler(Batch(fake(EAGLE)))},
}
# The devices' noise takes less than this off a spin.
NOISE = 0.3
IN_RUNTIME = pytest.mark.parametrize(("device", "mode"), [(HERON, "batch"), (EAGLE, "session")])


@pytest.fixture(params=[*ROUTES, *(pytest.param(r, marks=pytest.mark.slow) for r in CALLERS_OWN)])
def run(request):
    route = (ROUTES | CALLERS_OWN)[request.param]()
    defaults = {"num_shots": 200, "seed": 1, "calibration_settings": 0}
    return lambda circuit, **options: measure(circuit, **(defaults | route | options))


def parity(record):
    return 1 - 2 * (record.bits.sum(axis=2) % 2).mean(axis=1)


def test_bits_are_in_qubit_order(run):
    circuit = QuantumCircuit(9)
    circuit.x(1)
    record = run(circuit, ensemble=bases("Z" * 9), num_shots=60)
    assert spins(record)[0] == pytest.approx([1, -1, *[1] * 7], abs=NOISE)


def test_y_has_its_sign(run):
    circuit = QuantumCircuit(3).compose(ghz(2), [1, 2])
    circuit.h(0)
    circuit.s(0)
    signs = 1 - 2.0 * run(circuit, ensemble=bases("YYY")).bits[0]
    assert signs[:, 0].mean() == pytest.approx(1, abs=NOISE)
    assert (signs[:, 1] * signs[:, 2]).mean() == pytest.approx(-1, abs=NOISE)


def test_each_qubit_gets_its_recorded_unitary(run):
    circuit = QuantumCircuit(12)
    circuit.ry(Parameter("t2"), 2)
    circuit.ry(Parameter("t10"), 10)
    record = run(circuit, parameters={"t2": np.pi / 2, "t10": np.pi}, num_settings=5, num_shots=80)
    bloch = np.tile([0, 0, 1], (12, 1))
    bloch[2], bloch[10] = (1, 0, 0), (0, 0, -1)
    error = spins(record) - (record.settings.axes * bloch).sum(axis=-1)
    assert np.sqrt((error**2).mean(axis=0)).max() < 0.25


def test_parameterised_controlled_rotations_are_bound_rightly(run):
    theta, circuit = Parameter("theta"), QuantumCircuit(2)
    circuit.h(0)
    circuit.ry(0.7, 1)
    for gate in circuit.crx, circuit.cry, circuit.crz, circuit.cp:
        gate(theta, 0, 1)
    circuit.h(0)
    record = run(circuit, parameters={theta: 2}, num_settings=16, num_shots=36)
    assert born_p_value(record, circuit.assign_parameters([2])) > 1e-5
    assert born_p_value(record, circuit.assign_parameters([0])) < 1e-9


def test_registers_are_joined_and_final_measurements_replaced(run):
    registers = QuantumRegister(1, "a"), QuantumRegister(1, "b"), ClassicalRegister(1, "shape")
    circuit = QuantumCircuit(*registers).compose(ghz(2))
    circuit.measure(1, 0)
    circuit.measure_all()
    assert parity(run(circuit, ensemble=bases("XX", "ZZ"))) == pytest.approx([1, 1], abs=NOISE)
    assert circuit.count_ops()["measure"] == 3


@pytest.mark.parametrize("level", range(4))
def test_measurements_follow_the_routing(run, level):
    circuit = QuantumCircuit(3)
    circuit.x(0)
    circuit.cx(0, 2)
    record = run(circuit, ensemble=bases("ZZZ"), layout=[1, 2, 3], optimization_level=level)
    assert spins(record)[0] == pytest.approx([-1, 1, -1], abs=NOISE)


def test_a_transpiled_circuit_keeps_its_layout(run):
    circuit = QuantumCircuit(3)
    circuit.x(0)
    circuit.cx(0, 2)
    circuit.measure_all()
    transpiled = transpile(circuit, fake(HERON), initial_layout=[3, 2, 1], seed_transpiler=1)
    record = run(transpiled, ensemble=bases("ZZ"), qubits=[2, 1])
    assert spins(record)[0] == pytest.approx([-1, 1], abs=NOISE)
    if record.provenance["backend"] == HERON:
        assert record.provenance["physical_qubits"] == transpiled.layout.final_index_layout()[:0:-1]


def test_no_seed_is_replayed_across_settings_jobs_or_platforms(run):
    options = {"num_shots": 64, "limits": Limits(settings_per_job=2)}
    plus = QuantumCircuit(2)
    plus.h([0, 1])
    first = run(plus, ensemble=bases(*["ZZ"] * 4), **options)
    second = run(plus, ensemble=first, **options)
    assert_independent(np.concatenate([first.bits, second.bits]))


def assert_independent(bits):
    """No two rows of fair coins agree, as they are or shifted by a shot."""
    for shift in 0, 1:
        signs = 1 - 2.0 * bits
        a, b = (s.reshape(len(bits), -1) for s in (signs, np.roll(signs, shift, axis=1)))
        agreement = a @ b.T / a.shape[1]
        assert abs(agreement[~np.eye(len(bits), dtype=bool)]).max() < 0.45


@pytest.mark.parametrize(
    "sampler",
    [
        lambda: StatevectorSampler(seed=7),
        lambda: SamplerV2(seed=7),
        lambda: BackendSamplerV2(backend=AerSimulator(), options={"seed_simulator": 7}),
        lambda: Sampler(AerSimulator(), {"simulator": {"seed_simulator": 7}}),
    ],
)
def test_a_seeded_sampler_does_not_replay(sampler):
    plus = QuantumCircuit(2)
    plus.h([0, 1])
    options = {"num_shots": 64, "seed": 1, "limits": Limits(settings_per_job=4)}
    record = measure(
        plus, sampler(), ensemble=bases(*["YY"] * 8), calibration_settings=18, **options
    )
    fair = record.calibration.bits[(record.calibration.bases < 2).all(axis=1)]
    assert_independent(np.concatenate([record.bits, fair]))
    sizes = {"num_settings": 8, "num_shots": 200, "seed": 2}
    record = measure(lopsided(), sampler(), **sizes)
    assert born_p_value(record, lopsided()) > 1e-5
    assert measure(lopsided(), sampler(), **sizes).digest == record.digest


def test_one_seed_on_two_platforms_gives_an_honest_overlap():
    sizes = {"num_settings": 400, "num_shots": 20, "seed": 1}
    first = measure(ghz(6), **sizes)
    for second in (
        measure(ghz(6), ensemble=first, **sizes),
        measure(ghz(6), AerSimulator(), **sizes),
    ):
        overlap = qmlcp.overlap(first, second)
        assert abs(overlap.value - 1) < 4 * overlap.stderr < 2


def test_one_seed_through_runtime_gives_an_honest_overlap_or_a_refusal():
    options = {"num_settings": 400, "num_shots": 20, "seed": 1, "calibration_settings": 0}
    backends = {name: fake(name) for name in (HERON, EAGLE)}
    first = measure(ghz(6), backends[HERON], mode="batch", **options)
    second = measure(ghz(6), backends[EAGLE], mode="session", **options)
    assert first.settings.matches(second.settings)
    states = [prepared_state(ghz(6), backend).data for backend in backends.values()]
    overlap = qmlcp.overlap(first, second)
    assert abs(overlap.value - np.vdot(*states).real) < 0.2 + 4 * overlap.stderr < 2
    with pytest.raises(qmlcp.InputError, match="identical shots"):
        qmlcp.overlap(first, measure(ghz(6), backends[HERON], mode="batch", **options))


@IN_RUNTIME
def test_platforms_may_take_different_numbers_of_shots(device, mode):
    options = {"seed": 1, "mode": mode, "calibration_settings": 0}
    first = measure(lopsided(), fake(device), num_settings=20, num_shots=150, **options)
    second = measure(lopsided(), fake(device), ensemble=first, num_shots=400, **options)
    assert (first.total_shots, second.total_shots) == (20 * 150, 20 * 400)
    agreement = qmlcp.max_fidelity(first, second)
    assert abs(agreement.value - 1) < 4 * agreement.stderr < 0.5


@IN_RUNTIME
def test_a_run_stopped_after_job_2_of_4_submits_only_the_rest(device, mode, monkeypatch, tmp_path):
    def stop_after_two(done, total):
        if done == 2:
            raise KeyboardInterrupt

    limits = Limits(settings_per_job=2)
    options = {"num_shots": 20, "seed": 1, "calibration_settings": 0, "limits": limits}
    run = prepare_run(lopsided(), fake(device), num_settings=8, mode=mode, **options)
    whole = run.execute()
    modes, start = [], Sampler.run
    monkeypatch.setattr(
        Sampler, "run", lambda s, *a, **k: modes.append(s.mode) or start(s, *a, **k)
    )
    with pytest.raises(KeyboardInterrupt):
        run.execute(journal=tmp_path, progress=stop_after_two)
    assert len(modes) == 2
    assert resume(tmp_path).digest == whole.digest
    assert [type(used).__name__.lower() for used in modes] == [mode] * 4


@IN_RUNTIME
def test_a_long_run_is_split_in_order(device, mode, monkeypatch):
    sizes, start = [], Sampler.run

    def spy(sampler, pubs, **options):
        sizes.append(len(pubs[0][1]))
        assert type(sampler.mode).__name__.lower() == mode
        return start(sampler, pubs, **options)

    monkeypatch.setattr(Sampler, "run", spy)
    options = {"mode": mode, "limits": Limits(settings_per_job=300), "calibration_settings": 0}
    record = measure(QuantumCircuit(1), fake(device), num_settings=1000, num_shots=10, **options)
    assert sizes == [250] * 4
    for part in np.split(np.arange(1000), 4):
        assert np.corrcoef(spins(record)[part, 0], record.settings.axes[part, 0, 2])[0, 1] > 0.8


@pytest.mark.parametrize("device", [HERON, EAGLE])
def test_twirling_and_decoupling_pass_through_with_the_real_shots(device):
    options = {
        "twirling": {"enable_gates": True, "enable_measure": True},
        "dynamical_decoupling": {"enable": True, "skip_reset_qubits": True},
    }
    circuit = ghz(2)
    circuit.s(0)
    prepared = prepare_run(
        circuit,
        fake(device),
        ensemble=bases("YX", "ZZ", "XX"),
        num_shots=150,
        seed=1,
        calibration_settings=0,
        sampler_options=options,
    )
    record = prepared.execute()
    assert record.shots.tolist() == [192] * 3 and prepared.cost.shots == record.total_shots
    assert parity(record) == pytest.approx([1, 1, 0], abs=NOISE)
