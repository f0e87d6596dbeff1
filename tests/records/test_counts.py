from collections import Counter

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter
from qiskit.primitives import BitArray, StatevectorSampler
from qiskit.providers.basic_provider import BasicSimulator

from qmlcp import Record
from tests.records.samples import q0_right, random_bits, refused, rows_of, strings_of


@pytest.mark.parametrize(
    ("counts", "num_qubits", "shots"),
    [
        ({"0 1": 2}, None, ["10", "10"]),
        ({"001": 3}, None, ["100"] * 3),
        ({"0x1": 1, "0X6": 1}, 3, ["100", "011"]),
        ({"0x10": 1}, 5, ["00001"]),
        ({"0b10": 1}, 3, ["010"]),
        ({10: 1, np.int64(1): 1}, 4, ["1000", "0101"]),
        ({"0x1": 1, "110": 1}, None, ["100", "011"]),
        ({"1": 1, "10": 1}, 3, ["100", "010"]),
        ({"01": 2.0, "11": 0, "10": np.uint8(1)}, None, ["10", "10", "01"]),
    ],
)
def test_keys_are_read_as_qiskit_means_them(counts, num_qubits, shots):
    assert rows_of(Record.from_counts([counts], num_qubits=num_qubits)) == [shots]


def test_keys_with_qubit_0_on_the_left():
    record = Record.from_counts([{"0 01": 1}, {"0x4": 1}], bit_order="q0-left")
    assert rows_of(record) == [["001"], ["100"]]
    with refused("q0-left or q0-right", "'big'"):
        Record.from_counts([{"01": 1}], bit_order="big")


def test_settings_tell_the_width_of_hexadecimal_keys():
    record = Record.from_counts([{"0x1": 1}], bases=[["X", "z", "Y"]])
    assert rows_of(record) == [["100"]]
    assert record.bases.tolist() == [[0, 2, 1]]


@pytest.mark.parametrize("width", [1, 8, 9, 62, 63, 64, 65, 130])
@pytest.mark.parametrize("key", [q0_right, lambda shot: hex(int(q0_right(shot), 2))])
def test_counts_of_any_width_and_unequal_totals(width, key):
    bits = [random_bits(shots, width, seed=shots) for shots in (7, 1, 12)]
    counts = [Counter(map(key, setting)) for setting in bits]
    record = Record.from_counts(counts, num_qubits=width)
    assert list(map(sorted, rows_of(record))) == list(map(sorted, strings_of(bits)))
    backwards = [dict(reversed(setting.items())) for setting in counts]
    assert Record.from_counts(backwards, num_qubits=width).digest == record.digest


def test_delivered_shots_are_kept():
    record = Record.from_counts([{"0": total - 5, "1": 5} for total in (7999, 8002, 192)])
    assert record.shots.tolist() == [7999, 8002, 192]


@pytest.mark.parametrize(
    ("counts", "options", "words"),
    [
        ([{"0x1": 1}], {}, ["num_qubits", "--num-qubits"]),
        ([{"1": 1, "10": 1}], {}, ["leading zeros", "num_qubits"]),
        ([{"01": 1, "001": 1}], {"num_qubits": 3}, ["'01'", "2 bits"]),
        ([{"11": 1}], {"bases": [[0, 1, 2]]}, ["2 qubits", "of 3"]),
        ([{"0x8": 1}], {"num_qubits": 3}, ["4 bits", "3 qubits"]),
        ([{-1: 1}], {"num_qubits": 3}, ["negative"]),
        ([{"012": 1}], {}, ["'012'", "not an outcome"]),
        ([{"0,1": 1}], {}, ["not an outcome"]),
        ([{"": 1}], {}, ["not an outcome"]),
        ([{"01": 0.25, "10": 0.75}], {}, ["whole numbers", "0.25"]),
        ([{"01": -1}], {}, ["whole numbers"]),
        ([{"01": float("nan")}], {}, ["whole numbers"]),
        ([{"01": "3"}], {}, ["numbers", "'3'"]),
        ([{"01": 10**12}], {}, ["limit"]),
        ([{"01": 2**62, "10": 2**62, "11": 2**62, "00": 2**62}], {}, ["limit"]),
        ([{"01": 10**400}], {}, ["too large"]),
        ([{"0x1": 1}], {"num_qubits": 10**12}, ["limit"]),
        ([{"01": 1}, {}], {}, ["setting 1", "no shots"]),
        ([{"01": 1}, {"01": 0}], {}, ["setting 1", "no shots"]),
        ({"01": 1}, {}, ["one dictionary per setting"]),
        ([], {}, ["empty"]),
        (None, {}, ["NoneType"]),
        ([["01"]], {}, ["setting 0 is list"]),
        ([{"01": 1}], {"bases": ["XZ"]}, ["qubit 0 first"]),
    ],
)
def test_unusable_counts_are_refused(counts, options, words):
    with refused(*words):
        Record.from_counts(counts, **options)


@pytest.mark.parametrize("width", [1, 9, 64, 70])
def test_bit_arrays_keep_their_shots_in_order(width):
    bits = random_bits(2, 3, 4, width)
    sampled = BitArray.from_bool_array(bits.astype(bool), order="little")
    assert np.array_equal(Record.from_counts(sampled).bits, bits.reshape(6, 4, width))


def test_padding_of_a_bit_array_is_ignored():
    assert rows_of(Record.from_counts(BitArray(np.array([[0b11111001]], np.uint8), 3))) == [["100"]]


def test_sampler_results_join_registers_and_pubs():
    qubits = QuantumRegister(9)
    circuit = QuantumCircuit(qubits, ClassicalRegister(2, "z"), ClassicalRegister(7, "a"))
    circuit.x(1)
    circuit.rx(Parameter("angle"), 7)
    circuit.measure(range(9), range(9))
    pubs = [(circuit, [[0], [np.pi]], 2), (circuit, [0], 1)]
    result = StatevectorSampler().run(pubs).result()
    expected = [["010000000"] * 2, ["010000010"] * 2, ["010000000"]]
    assert rows_of(Record.from_counts(result)) == expected
    assert rows_of(Record.from_counts(result[0])) == expected[:2]
    with refused("9 bits", "num_qubits is 4"):
        Record.from_counts(result, num_qubits=4)
    with refused("2 to 7 bits"):
        Record.from_counts([result[0].data.z, result[0].data.a])


def test_backend_result():
    circuit = QuantumCircuit(3)
    circuit.x(0)
    circuit.measure_all()
    result = BasicSimulator().run(circuit, shots=2).result()
    assert rows_of(Record.from_counts(result)) == [["100", "100"]]
