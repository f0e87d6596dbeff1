from itertools import pairwise

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3, qpy, transpile
from qiskit.circuit import Parameter
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Clifford, Operator, Statevector
from qiskit.transpiler import CouplingMap, PassManager
from qiskit_aer.primitives import SamplerV2

import qmlcp
from qmlcp import InputError, ShadowDesign, design_shadow, expectation
from qmlcp.hardware import AppendMeasurement, collect_record, measurement_pubs, request_design
from qmlcp.records import Settings
from tests.design import twins

# The only lines of five run from 0 or 2 to 4 or 6.
TREE = CouplingMap([(0, 1), (2, 1), (1, 3), (3, 5), (4, 5), (6, 5)])
BACKEND = GenericBackendV2(7, coupling_map=TREE, seed=1)
STAGES = {"init_method": "qmlcp", "layout_method": "qmlcp", "seed_transpiler": 1}


def awkward():
    """It needs routing, and ends in what levels 2 and 3 would remove before a measurement."""
    circuit = twins.lopsided_state(4)
    circuit.cx(0, 3), circuit.swap(1, 2), circuit.t(0), circuit.cz(1, 2)
    return circuit


def exact_outcomes(compiled, values):
    bound = compiled.assign_parameters(values)
    ends = {
        bound.find_bit(item.clbits[0]).index: bound.find_bit(item.qubits[0]).index
        for item in bound.data
        if item.name == "measure"
    }
    state = Statevector(bound.remove_final_measurements(inplace=False))
    return state.probabilities([ends[bit] for bit in range(len(ends))])


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("stages", [STAGES, {"init_method": "qmlcp", "seed_transpiler": 1}])
@pytest.mark.parametrize("method", ["pinned", "search", None])
def test_every_level_gives_the_exact_outcomes(level, stages, method):
    measured = awkward().measure_all(inplace=False)
    if method is None:
        settings, circuits = Settings.draw("cue", 2, 4, seed=1), [measured]
        readouts = [
            Operator(np.kron(np.kron(d, c), np.kron(b, a))) for a, b, c, d in settings.unitaries
        ]
    else:
        design = design_shadow([[0, 1, 3]], 4, depth=4, method=method)
        settings, circuits = design.draw(2, seed=1), request_design(measured, design)
        readouts = design.drawn_circuits(settings)
    compiled = transpile(circuits, BACKEND, optimization_level=level, **stages)
    ((circuit, values),) = measurement_pubs(compiled, settings)
    for row, readout in zip(values, readouts, strict=True):
        expected = Statevector(awkward()).evolve(readout).probabilities()
        np.testing.assert_allclose(exact_outcomes(circuit, row), expected, atol=1e-7)
    for item in circuit.data:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
        assert item.name == "barrier" or BACKEND.target.instruction_supported(item.name, qubits)


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("device", [{"backend": BACKEND}, {"coupling_map": TREE}])
def test_the_design_lies_along_a_line_with_no_routing(level, device):
    design = design_shadow([[0, 1, 4]], 5)
    (marked,) = request_design(QuantumCircuit(5), design)
    compiled = transpile(marked, optimization_level=level, **device, **STAGES)
    line = compiled.layout.initial_index_layout(filter_ancillas=True)
    assert all(TREE.distance(a, b) == 1 for a, b in pairwise(line))
    assert compiled.layout.final_index_layout() == line


def test_a_mixture_goes_from_the_pass_to_an_estimate():
    design = design_shadow([[0, 1, 2, 3], [0, 1, 3]], 4)
    circuit = awkward()
    circuit.ry(angle := Parameter("a"), 2)
    passes = [AppendMeasurement(design, index) for index in range(len(design.circuits))]
    appended = [PassManager(item).run(circuit) for item in passes]
    compiled = transpile(appended, BACKEND, optimization_level=3, seed_transpiler=1)
    settings = design.draw(800, seed=1)
    with pytest.raises(InputError, match="own parameters first: a"):
        measurement_pubs(compiled, settings)
    pubs = measurement_pubs([c.assign_parameters({angle: 0.4}) for c in compiled], settings)
    record = collect_record(SamplerV2(seed=1).run(pubs, shots=20).result(), settings)
    state = Statevector(circuit.assign_parameters([0.4]))
    labels = [f"{a}I{b}{c}" for a in "XYZ" for b in "XYZ" for c in "XYZ"] + ["ZZZZ", "XYYZ"]
    truth = np.array([state.expectation_value(Operator.from_label(x)).real for x in labels])
    found = expectation(record, labels)
    assert (abs(truth) > 5 * found.stderr).any()
    assert (abs(found.value - truth) < 4.5 * found.stderr).all()


def test_misuse_is_refused():
    design, other = design_shadow([[0, 1, 2, 3], [0, 1, 3]], 4), design_shadow([[0, 1]], 4)
    compiled = transpile(request_design(awkward(), design), BACKEND, **STAGES)
    for call, message in [
        (lambda: transpile(QuantumCircuit(6), BACKEND, **STAGES), "line of 6 connected.*has 5"),
        (lambda: transpile(compiled[0], BACKEND, **STAGES), "already ends"),
        (lambda: request_design(QuantumCircuit(3), design), "design is for 4 qubits"),
        (lambda: AppendMeasurement("pauli"), "must be a ShadowDesign"),
        (lambda: AppendMeasurement(design, 2), "index must be 0 to 1"),
        (lambda: measurement_pubs(awkward(), design.draw(9, 1)), "no measurement yet"),
        (lambda: measurement_pubs(compiled, other.draw(9, 1)), "another design"),
        (lambda: measurement_pubs(compiled, Settings.draw("cue", 9, 4)), "another design"),
        (lambda: measurement_pubs(compiled[:1], design.draw(99, 1)), "circuit 1 .* missing"),
        (lambda: collect_record([], design.draw(9, 1)), "not the results"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_the_command_draws_counts_and_saves(cli, tmp_path):
    paths = [tmp_path / f"design.{suffix}" for suffix in ("json", "qpy", "qasm")]
    result = cli("design", "0-2,4", "--seed", 3, *(x for path in paths for x in ("-o", path)))
    assert result.status == 0
    assert "q0 ─R─i─C" in result.out
    assert result.out.splitlines()[-1].split() == [
        "0-2,4",
        "90,000",
        "810,000",
        "170,000",
        "10,000",
    ]
    design = ShadowDesign.load(paths[0])
    assert design == design_shadow([[0, 1, 2, 4]], 5)
    with paths[1].open("rb") as file:
        assert qpy.load(file) == [design.circuit(3)]
    assert Clifford(qasm3.load(paths[2])) == Clifford(design.circuit(3))


def test_the_command_takes_labels_and_noise_and_feeds_measure(cli, tmp_path):
    design, circuit, record = (tmp_path / name for name in ("d.json", "c.qasm", "r.npz"))
    result = cli("design", "IXXZ", "izzz", "XYII", "--backend", "fake_manila", "-o", design)
    assert "with noise" in result.out
    assert ShadowDesign.load(design).supports == ((0, 1, 2), (2, 3))
    circuit.write_text(qasm3.dumps(QuantumCircuit(4)))
    assert cli("measure", circuit, "--ensemble", design, "--seed", 1, "-o", record).status == 0
    found = expectation(qmlcp.load(record), "IZZZ")
    assert abs(found.value - 1) < 4 * found.stderr
    cli("certify", record).assert_refused("shadow design", "expectation")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["0,0"], "qubit 0 twice"),
        (["0,1", "1,0"], "repeated"),
        ([""], "name the qubits"),
        (["0-5", "--num-qubits", 3], "out of range"),
        (["0-4", "--backend", "fake_lima"], "line of 5"),
        (["0,1", "--backend", "aer", "--error-rate", 0.1], "not both"),
        (["0,1", "--stderr", 0], "--stderr"),
        (["0,1", "-o", "design.txt"], ".json, .qpy or .qasm"),
        (["0,1", "-o", "design.qasm", "--num-settings", 2], "one circuit"),
    ],
)
def test_the_command_refuses_bad_input(cli, arguments, words):
    cli("design", *arguments).assert_refused(words)
