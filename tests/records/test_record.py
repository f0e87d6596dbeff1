from pathlib import Path

import numpy as np
import pytest

from qmlcp import Record, files, load
from qmlcp.records import Settings, subsystem_qubits
from tests.records.samples import random_bits, refused, rows_of, strings_of


@pytest.mark.parametrize("dtype", [np.uint8, bool, np.int64, float])
def test_the_type_of_the_bits_does_not_matter(dtype):
    bits = random_bits(3, 4, 5)
    assert Record(bits.astype(dtype)).digest == Record(bits.tolist()).digest


def test_words_hold_qubit_q_in_bit_q():
    bits = np.zeros((1, 1, 70), int)
    bits[0, 0, [1, 63, 66]] = 1
    assert Record(bits).words.tolist() == [[2 + 2**63, 4]]


def test_a_record_is_read_only_and_apart_from_its_input():
    bits, unitaries = random_bits(2, 3, 1), np.tile(np.eye(2, dtype=complex), (2, 1, 1, 1))
    record = Record(bits, unitaries)
    bits ^= 1
    unitaries *= 2
    assert np.array_equal(record.bits, 1 - bits)
    assert np.array_equal(record.unitaries, unitaries / 2)
    for array in (record.bits, record.words, record.shots, record.unitaries):
        assert not array.flags.writeable


@pytest.mark.parametrize("index", [2, slice(1, 3), slice(None, None, -1), [3, 0, 0]])
def test_choosing_settings(index):
    bits = [random_bits(shots, 3, seed=shots) for shots in (2, 5, 1, 4)]
    record = Record(bits, Settings.draw("cue", 4, 3, seed=0), provenance={"run": 1})
    chosen = np.atleast_1d(np.arange(4)[index])
    assert rows_of(record[index]) == strings_of([bits[i] for i in chosen])
    assert np.array_equal(record[index].unitaries, record.unitaries[chosen])
    assert record[index].provenance == {"run": 1}


def test_the_digest_sees_width_and_grouping():
    shapes = [(2, 3, 4), (3, 2, 4), (2, 3, 5)]
    assert len({Record(np.zeros(shape)).digest for shape in shapes}) == 3


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Record([[[0, 2]]]), ["0 or 1", "got 2"]),
        (lambda: Record(np.array([[[1, -1]]])), ["0 or 1", "-1"]),
        (lambda: Record([[[0, 256]]]), ["256"]),
        (lambda: Record([[[0.5]]]), ["0.5"]),
        (lambda: Record([[[np.nan]]]), ["nan"]),
        (lambda: Record([[["0"]]]), ["numbers"]),
        (lambda: Record(np.zeros((2, 3))), ["(settings, shots, qubits)"]),
        (lambda: Record([[[0, 1]], [[0]]]), ["setting 1"]),
        (lambda: Record([]), ["none"]),
        (lambda: Record([[[0]]])[:0], ["at least one setting"]),
        (lambda: Record.from_paulis([[[0], [0, 1]]], [[0]]), ["rectangular"]),
        (lambda: Record.from_paulis([[0, 1]], [[0]]), ["2 qubits", "1 of 1"]),
        (lambda: Record.from_paulis([[0]], [[3]]), ["0, 1 or 2"]),
        (lambda: Record.from_words(np.array([[4]], np.uint64), [1], 2), ["more bits"]),
        (lambda: Record([[[0]]], provenance={"a": object()}), ["JSON"]),
        (lambda: Record([[[0]]], calibration=Record([[[0, 0]]])), ["same 1 qubits"]),
    ],
)
def test_bad_records_are_refused(build, words):
    with refused(*words):
        build()


@pytest.mark.parametrize("width", [1, 8, 64, 65])
@pytest.mark.parametrize("ensemble", ["cue", "pauli", None])
def test_save_and_load(tmp_path, width, ensemble):
    bits = [random_bits(shots, width, seed=shots) for shots in (3, 1)]
    settings = Settings.draw(ensemble, 2, width, seed=0) if ensemble else None
    calibration = Record(random_bits(2, 2, width), settings, provenance={"state": "zero"})
    record = Record(bits, settings, provenance={"seed": np.int64(3)}, calibration=calibration)
    record.save(tmp_path / "no suffix")
    again = load(tmp_path / "no suffix")
    for new, old in [(again, record), (again.calibration, calibration)]:
        assert (rows_of(new), new.provenance) == (rows_of(old), old.provenance)
        assert np.array_equal(new.unitaries, old.unitaries)


def test_version_1_files_still_open():
    """Never regenerate this file: it stands for the files that users already have."""
    record = load(Path(__file__).with_name("record_v1.npz"))
    assert rows_of(record) == [["100000000", "010000001"], ["001100000"]]
    assert np.array_equal(record.unitaries[1, 8], [[0.6, 0.8j], [0.8j, 0.6]])
    assert np.array_equal(record.unitaries[0, 8], np.eye(2))
    assert record.provenance == {"device": "example", "time": 0.005}
    assert rows_of(record.calibration) == [["000000010"]]
    assert record.calibration.bases.tolist() == [[2, 2, 2, 0, 1, 2, 2, 0, 1]]


@pytest.mark.parametrize(
    ("kind", "version", "num_qubits", "word"),
    [
        ("qmlcp.record", 2, 3, "upgrade"),
        ("qmlcp.dataset", 1, 3, "another format"),
        ("qmlcp.record", 1, 20, "damaged"),
    ],
)
def test_other_versions_and_formats_are_refused(tmp_path, kind, version, num_qubits, word):
    arrays = {"packed": np.zeros((1, 1), np.uint8), "shots": np.array([1])}
    header = {"num_qubits": num_qubits, "provenance": {}}
    files.write_archive(tmp_path / "a.npz", kind, version, header, arrays)
    with refused(word):
        load(tmp_path / "a.npz")


def test_subsystems_keep_their_order():
    assert subsystem_qubits(None, 3) == (0, 1, 2)
    assert subsystem_qubits(np.array([2, 0]), 3) == (2, 0)


@pytest.mark.parametrize(
    ("subsystem", "word"),
    [
        ([3], "0 to 2"),
        ([-1], "0 to 2"),
        (range(10**12), "0 to 2"),
        ([1, 1], "twice"),
        ([], "empty"),
        ([0.0], "whole"),
        (np.array([True, False]), "whole"),
        (1, "list"),
        ("01", "list"),
    ],
)
def test_bad_subsystems_are_refused(subsystem, word):
    with refused(word):
        subsystem_qubits(subsystem, 3)


def test_a_notebook_shows_the_provenance_as_text():
    page = Record([[[0, 1]]], provenance={"<b>lab": "<script>"})._repr_html_()
    assert "2 qubits" in page
    assert "<th>&lt;b&gt;lab</th><td>&lt;script&gt;</td>" in page
