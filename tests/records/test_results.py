"""Counts and results, as providers and other tools write them."""

import json
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest
from ibm_quantum_schemas.common import CompressedTensorModel, TensorModel
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.primitives import BitArray, DataBin, PrimitiveResult, PubResult, SamplerPubResult
from qiskit.providers.basic_provider import BasicSimulator
from qiskit_ibm_runtime import RuntimeEncoder
from qiskit_ibm_runtime.execution_span import ExecutionSpans, SliceSpan

from qmlcp import InputError, load
from tests.records.samples import q0_left, q0_right, random_bits, refused, rows_of, strings_of

BITS = random_bits(4, 6, 11)
BASES = np.random.default_rng(0).integers(3, size=(4, 11)).tolist()
LABELS = ["".join("XYZ"[code] for code in row) for row in BASES]
COUNTS = [Counter(map(q0_right, setting)) for setting in BITS]
LEFT_COUNTS = [Counter(map(q0_left, setting)) for setting in BITS]


@pytest.fixture
def read(write):
    def run(content, **options):
        return load(write(json.dumps(content, cls=RuntimeEncoder), "result.json"), **options)

    return run


def assert_counted(record):
    assert list(map(sorted, rows_of(record))) == list(map(sorted, strings_of(BITS)))


def hexadecimal(bits):
    return hex(int(q0_right(bits), 2)) if bits.ndim == 1 else list(map(hexadecimal, bits))


def sampler_result():
    """Three settings in one PUB and one in another, with registers out of alphabetical order."""
    pubs = []
    for bits in (BITS[:3], BITS[3]):
        z, a = (BitArray.from_bool_array(b > 0, "little") for b in np.split(bits, [2], axis=-1))
        pubs.append(SamplerPubResult(DataBin(z=z, a=a, shape=bits.shape[:-2])))
    return PrimitiveResult(pubs)


def test_a_sampler_result_from_the_runtime_encoder(read):
    result = sampler_result()
    assert np.array_equal(read(result).bits, BITS)
    assert np.array_equal(read([result, result]).bits, [*BITS, *BITS])
    assert np.array_equal(read(list(result)).bits, BITS)
    assert np.array_equal(read(result[0].data.z).bits, BITS[:3, :, :2])
    assert np.array_equal(read(result, clbits="a").bits, BITS[..., 2:])
    assert np.array_equal(read(result, clbits=[10, "z"]).bits, BITS[..., [10, 0, 1]])
    with refused("'c'", "bits 0 to 10", "registers z, a"):
        read(result, clbits="c")
    with refused("q0-right"):
        read(result, bit_order="q0-left")
    with refused("Sampler"):
        read(PrimitiveResult([PubResult(DataBin(evs=np.ones(2)))]))


def test_a_result_builds_no_object_and_inflates_within_the_limit(read):
    result = json.loads(json.dumps(sampler_result(), cls=RuntimeEncoder))
    result["__value__"]["metadata"] = {"__type__": "QuantumCircuit", "__value__": "never decoded"}
    assert np.array_equal(read(result).bits, BITS)
    with refused("inflated array", "limit"):
        read(BitArray(np.zeros((10**6, 1), np.uint8), 2), max_bytes=10**5)


def test_a_sampler_result_from_the_rest_service(read):
    def job(**registers):
        data = {
            n: {"samples": hexadecimal(b), "num_bits": b.shape[-1]} for n, b in registers.items()
        }
        return {"results": [{"data": data, "metadata": {}}], "metadata": {"version": 2}}

    assert np.array_equal(read([job(c=BITS[:3]), job(c=BITS[3])]).bits, BITS)
    split = job(a=BITS[..., 2:], z=BITS[..., :2])
    with refused("registers a, z", "--clbits"):
        read(split)
    assert np.array_equal(read(split, clbits=["z", "a"]).bits, BITS)


@pytest.mark.parametrize(
    ("version", "model"), [("v1.1", TensorModel), ("v2.0", CompressedTensorModel)]
)
@pytest.mark.parametrize("twirling", [False, True])
def test_an_executor_result(read, version, model, twirling):
    tensors = {"c": BITS}
    if twirling:
        flips = random_bits(2, 4, 1, 11, seed=1)
        tensors = {"c": np.stack(np.split(BITS, 2, axis=1)) ^ flips, "measurement_flips.c": flips}
    results = {name: model.from_numpy(bits > 0).model_dump() for name, bits in tensors.items()}
    job = {"schema_version": version, "data": [{"results": results, "metadata": {}}]}
    job["passthrough_data"] = {"post_processor": {"twirling": twirling}}
    assert np.array_equal(read(job).bits, BITS)


@pytest.mark.parametrize("memory", [False, True])
def test_a_backends_result(read, memory):
    circuit = QuantumCircuit(
        QuantumRegister(4), ClassicalRegister(1, "z"), ClassicalRegister(3, "a")
    )
    circuit.x(1)
    circuit.h(0)
    circuit.measure(range(4), range(4))
    result = BasicSimulator().run([circuit] * 2, shots=8, memory=memory, seed_simulator=1).result()
    for content in (result.to_dict(), result, [result.to_dict()]):
        assert rows_of(read(content, clbits="a")) == [["100"] * 8] * 2
    if memory:
        assert rows_of(read(result))[0] == [s.replace(" ", "")[::-1] for s in result.get_memory(0)]
    failed = result.to_dict()
    failed["results"][1]["success"] = False
    with refused("result 1 failed"):
        read(failed)


def tomography(key="10 1", **more):
    metadata = {"clbits": [1, 2], "cond_clbits": None} | more
    return [
        {"counts": {key: 2}, "shots": 2, "job_id": "j", "metadata": metadata | {"m_idx": indices}}
        for indices in ([0, 1], [2, 0])
    ]


def test_tomography_of_qiskit_experiments(read):
    runs = [
        {"data": {"counts": {"0x5": 2}}, "header": {"memory_slots": 3, "metadata": d["metadata"]}}
        for d in tomography()
    ]
    for content in (tomography(), tomography("0x5"), {"results": runs}):
        record = read(content)
        assert rows_of(record) == [["01", "01"]] * 2
        assert record.bases.tolist() == [[2, 0], [1, 2]]
    with refused("process tomography"):
        read(tomography(p_idx=[0, 0]))
    with refused("conditional", "--clbits"):
        read(tomography(cond_clbits=[0]))
    assert rows_of(read(tomography(cond_clbits=[0]), clbits=[1, 2])) == [["01", "01"]] * 2


def test_results_of_braket_tasks(read):
    order = np.random.default_rng(0).permutation(11)
    tasks = [{"measurements": b[:, order].tolist(), "measuredQubits": order.tolist()} for b in BITS]
    assert np.array_equal(read(tasks).bits, BITS)


@pytest.mark.parametrize(("string", "order"), [(q0_right, None), (q0_left, "q0-left")])
def test_decimal_keys(read, string, order):
    counts = [Counter(int(string(shot), 2) for shot in setting) for setting in BITS]
    assert_counted(read({"counts": counts, "bases": BASES}, bit_order=order))
    with refused("--num-qubits"):
        read(counts)
    assert rows_of(read([{"10": 1}, {"3": 1}], num_qubits=4)) == [["0101"], ["1100"]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (list(zip(COUNTS, BASES, strict=True)), {}),
        (list(zip(BASES, COUNTS, strict=True)), {}),
        ({"results": list(zip(COUNTS, BASES, strict=True))}, {}),
        ([{"counts": c, "bases": b, "shots": 6} for c, b in zip(COUNTS, BASES, strict=True)], {}),
        ({"counts": [list(map(q0_right, setting)) for setting in BITS], "bases": BASES}, {}),
        (dict(zip(LABELS, LEFT_COUNTS, strict=True)), {"bit_order": "q0-left"}),
        ({"counts": LEFT_COUNTS, "bases": LABELS, "bit_order": "q0-left"}, {}),
    ],
)
def test_counts_beside_their_bases(read, content, options):
    assert_counted(record := read(content, **options))
    assert record.bases.tolist() == BASES


@pytest.mark.parametrize("order", [None, "q0-right"])
def test_labels_beside_qiskits_keys_could_run_either_way(read, order):
    with refused("joined label", '"bases": [["X", "Z"]'):
        read(dict(zip(LABELS, COUNTS, strict=True)), bit_order=order)


def test_strings_from_mitiq(read, tmp_path):
    strings = list(map(q0_left, BITS[:, 0]))
    np.save(tmp_path / "a.npy", (strings, LABELS))
    np.savez(tmp_path / "a.npz", bits=strings, recipes=LABELS)
    backwards = [[text[::-1] for text in texts] for texts in (strings, LABELS)]
    for record in (
        read([strings, LABELS]),
        read({"bits": strings, "recipes": LABELS}),
        read({"bits": backwards[0], "recipes": BASES}, bit_order="q0-right"),
        read(backwards, bit_order="q0-right"),
        load(tmp_path / "a.npy"),
        load(tmp_path / "a.npz"),
    ):
        assert np.array_equal(record.bits, BITS[:, :1])
        assert record.bases.tolist() == BASES
    with refused("--bit-order"):
        read({"bits": strings, "recipes": BASES})


def test_a_bit_that_is_no_qubit_can_be_left_out(read, write, cli, tmp_path):
    extra = {"counts": [{f"{key} 1": n for key, n in c.items()} for c in COUNTS], "bases": BASES}
    with refused("cover 11 qubits", "bits 0 to 11", "--clbits"):
        read(extra)
    assert cli("convert", tmp_path / "result.json", tmp_path / "a.npz", "--clbits=1-11").status == 0
    assert_counted(load(tmp_path / "a.npz"))
    assert rows_of(load(write("0011\n"), bit_order="q0-left", clbits=[3, 0])) == [["10"]]
    for clbits in ([], [1, 1], [12], [-1]):
        with refused("--clbits"):
            read(extra, clbits=clbits)


@pytest.mark.parametrize(
    ("name", "text", "layout"),
    [
        ("a.csv", "run,0,1\n0,\"[[0], {'0': 2}]\",\"[[1], {'1': 2}]\"\n", '{"counts": ['),
        ("a.json", '{"run 1": {"histogram": {"00": 2}}}', '{"counts": ['),
        ("a.json", '[{"hist": {"00": 2}, "axes": [0, 1]}]', '{"counts": ['),
        ("a.json", '[{"setting": 3, "hist": {"00": 2}}]', '{"counts": ['),
        ("a.json", '{"spins": [[1, -1]], "axes": [[0, 1]]}', '{"bits": ['),
    ],
)
def test_a_private_layout_is_shown_the_nearest_that_is_read(write, name, text, layout):
    with refused(name, layout):
        load(write(text, name))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("options", [{}, {"bit_order": "q0-left", "num_qubits": 20}])
def test_a_table_of_six_states_is_not_taken_for_shots(write, first, options):
    codes = np.random.default_rng(0).integers(first, first + 6, size=(30, 20))
    path = write("".join("\t".join(map(str, row)) + "\n" for row in codes))
    with refused("code of its state", '{"bits": ['):
        load(path, **options)
    assert load(path, bit_order="q0-left", num_qubits=3, cells="integers").total_shots == 600


def mutations(content):
    """Copies in which one part is missing, or is a value of another kind."""
    yield from (None, -1, "x", [], {}, [[]], [1.5])
    if isinstance(content, dict):
        for key, value in content.items():
            yield {name: kept for name, kept in content.items() if name != key}
            yield from (content | {key: changed} for changed in mutations(value))
    elif isinstance(content, list):
        for index, value in list(enumerate(content))[:2]:
            yield from ([*content[:index], new, *content[index + 1 :]] for new in mutations(value))


@pytest.mark.parametrize(
    "content",
    [
        sampler_result()[1],
        {"results": [{"data": {"c": {"samples": ["0x1"], "num_bits": 2}}}]},
        {"results": [{"data": {"counts": {"0x1": 1}}, "header": {"memory_slots": 2}}]},
        tomography(),
        [{"measurements": [[0, 1]], "measuredQubits": [0, 1]}] * 2,
        {"results": [[{"01": 1}, "XZ"]] * 2, "bit_order": "q0-left"},
        [{"counts": {"01": 1}, "bases": [0, 1]}] * 2,
        {"bits": ["01", "10"], "recipes": ["XZ", "YY"]},
        [["01", "10"], ["XZ", "YY"]],
    ],
)
def test_a_changed_result_gives_a_record_or_an_input_error(read, content):
    for changed in mutations(json.loads(json.dumps(content, cls=RuntimeEncoder))):
        with suppress(InputError):
            assert read(changed).total_shots > 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0", "a picture"),
        ("a.svg", b'<svg width="10">\n1,2\n</svg>', "a picture"),
        ("a", b"\xff\xd8\xff\xe0\0\x10JFIF", "nor any other file of shots"),
        ("a.qpy", b"QISKIT\0", "this is a circuit"),
        ("a.npz", b"PK\x03\x04", r"truncated, damaged or not an npz file\Z"),
    ],
)
def test_what_holds_no_shots_is_named_in_plain_words(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path / name)


def test_the_provenance_keeps_the_options_and_a_stated_date(read, write):
    bases, start = write(json.dumps(BASES), "bases.json"), datetime(2026, 3, 1, 9, tzinfo=UTC)
    record = read({"counts": COUNTS, "date": "2026-03-01"}, settings_file=bases, num_qubits=11)
    assert record.provenance["read_with"] == {"num_qubits": 11, "settings_file": "bases.json"}
    assert record.provenance["date"] == "2026-03-01T00:00:00"
    assert read({"counts": COUNTS, "date": "1/3/26"}).provenance == {"file": "result.json"}
    spans = ExecutionSpans([SliceSpan(start, start, {})])
    result = PrimitiveResult(list(sampler_result()), {"execution": {"execution_spans": spans}})
    assert read(result).provenance["date"] == "2026-03-01T09:00:00+00:00"


def test_settings_of_randommeas_under_another_name_are_not_dropped(tmp_path):
    results, unitaries = np.ones((2, 3, 1), int), np.tile(np.eye(2), (2, 1, 1, 1))
    np.savez(tmp_path / "a.npz", measurement_results=results, rotations=unitaries)
    with refused("'rotations'", "measurement_settings"):
        load(tmp_path / "a.npz")
