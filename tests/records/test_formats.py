import json
import struct
import zipfile
import zlib

import numpy as np
import pytest
from scipy.io import savemat

from qmlcp import Record, files, load
from qmlcp.records import Settings
from tests.records.samples import csv_text, hkp_text, random_bits, refused, rows_of, save_lab_file

BITS = random_bits(4, 6, 3)
UNITARIES = Settings.draw("cue", 4, 3, seed=1).unitaries
BASES = [[0, 2, 1], [2, 2, 0], [1, 0, 0], [1, 1, 2]]


def assert_holds(record, bits=BITS, unitaries=UNITARIES):
    assert np.array_equal(record.bits, bits)
    assert np.array_equal(record.unitaries, unitaries)


def test_counts_as_a_json_list(write):
    path = write('\ufeff[{"0 01": 2}, {"110": 1}]', "counts.JSON")
    assert rows_of(load(path)) == [["100", "100"], ["011"]]
    assert load(path).provenance == {"file": "counts.JSON"}
    assert rows_of(load(path, bit_order="q0-left")) == [["001", "001"], ["110"]]


def test_a_stated_bit_order_is_never_overruled(write):
    path = write('{"counts": [{"001": 1}], "bit_order": "q0-right"}', "counts.json")
    with refused("is q0-right", "--bit-order"):
        load(path, bit_order="q0-left")


@pytest.mark.parametrize("name", ["bitorder", "Bit_order", "basis", "endianness"])
def test_an_unknown_member_of_a_counts_file_is_refused(write, name):
    counts = {"counts": [{"01": 1}], "shots": 1, "backend": "ions"}
    with refused(repr(name), "bit_order", "metadata"):
        load(write(json.dumps(counts | {name: "q0-left"}), "counts.json"))
    noted = write(json.dumps(counts | {"metadata": {name: "q0-left"}}), "counts.json")
    assert rows_of(load(noted)) == [["10"]]


def test_counts_as_a_json_object(write):
    pairs = np.stack([UNITARIES.real, UNITARIES.imag], axis=-1).tolist()
    path = write(json.dumps({"counts": [{"0x1": 1}] * 4, "unitaries": pairs}), "counts.json")
    assert_holds(load(path), [[[1, 0, 0]]] * 4)
    path = write('{"counts": [{"001": 1}], "bit_order": "q0-left", "bases": [["X","Z","Y"]]}', "c")
    assert rows_of(load(path)) == [["001"]]
    assert load(path).bases.tolist() == [[0, 2, 1]]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", '[{"01": 1, "01": 2}]', ["'01'", "twice"]),
        ("a.json", '[{"01": 1', ["truncated", "line 1"]),
        ("a.json", '{"01": 1}', ["one dictionary per setting"]),
        ("a.json", '[{"0x1": 1}]', ["--num-qubits"]),
        ("a.json", "3", ["single value"]),
        ("a.json", "[" * 100_000, ["invalid JSON"]),
        ("a.txt", "Dear all,\nthe data follow.\n", ["no outcomes"]),
        ("a.md", "2 notes\n" + "- some words on the run\n" * 9, ["line 1", "not an outcome"]),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", ["a picture"]),
        ("a.npz", "1,2\n", ["not a .npz file"]),
        ("a.mat", "", ["not a .mat file"]),
        ("a.mat", b"MATLAB 7.3 MAT-file".ljust(512), ["-v7"]),
        ("a.txt", "X 1 Z -1\n", ["line 1", "qubit count"]),
        ("a.txt", "2\nX 1 Z -1\n\nX 1 Z\n", ["line 4", "2 pairs"]),
        ("a.txt", "2\nX 1 Z -1\nX 1 Z 0\n", ["line 3"]),
        ("a.txt", "2\nX 1 Z -1\nX 1 -Z 1\n", ["line 3"]),
        ("a.txt", "2\nX 1 Z -1\nX 1 W 1\n", ["line 3"]),
        ("a.txt", "2\nX 1 Z -1 Y 1\nX 1\n", ["line 2"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_foreign_and_damaged_files(write, name, content, words):
    with refused(name, *words):
        load(write(content, name))


def test_missing_files_folders_workbooks_and_pickles(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.npz")
    with refused("folder"):
        load(tmp_path)
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        book.writestr("[Content_Types].xml", "<Types/>")
    with refused("as CSV"):
        load(tmp_path / "book.xlsx")
    np.savez(tmp_path / "objects.npz", counts=[{"0": 1}])
    with refused("pickled"):
        load(tmp_path / "objects.npz")


@pytest.mark.parametrize("compress", [True, False])
def test_lab_file(tmp_path, compress):
    path = save_lab_file(tmp_path / "lab.mat", BITS, UNITARIES, compress=compress, counts=3)
    assert_holds(load(path))
    with refused("3 qubits", "is 4"):
        load(path, num_qubits=4)
    with refused("q0-left"):
        load(path, bit_order="q0-right")


def test_lab_file_without_unitaries_needs_its_width(tmp_path):
    bits = random_bits(2, 3, 60)
    path = save_lab_file(tmp_path / "lab.mat", bits, dtype=np.uint64)
    with refused("--num-qubits"):
        load(path)
    assert np.array_equal(load(path, num_qubits=60).bits, bits)
    with refused("exact", "uint64"):
        load(save_lab_file(path, bits), num_qubits=60)


def test_lab_file_with_unlike_cells_and_other_variables(tmp_path):
    cells = np.empty((1, 3), object)
    cells[0, :] = [np.eye(2, dtype=np.uint8), UNITARIES[0, 1], np.array([[0.6, 0.8], [-0.8, 0.6]])]
    others = {"note": "text", "setup": {"ions": 3}, "log": np.array([1, "a"], object), "none": []}
    savemat(tmp_path / "lab.mat", {"qstates": [[4]], "unitaries": cells, **others})
    assert_holds(load(tmp_path / "lab.mat"), [[[1, 0, 0]]], cells.tolist())
    savemat(tmp_path / "lab.mat", {"bits": BITS, "unitaries": UNITARIES})
    assert_holds(load(tmp_path / "lab.mat"))


def test_choosing_a_variable(tmp_path):
    path = save_lab_file(tmp_path / "lab.mat", BITS, qstates5=[[1]], mine=[[1]], half=[[0.5]])
    with refused("qstates3", "qstates5", "--variable"):
        load(path, num_qubits=3)
    assert rows_of(load(path, num_qubits=3, variable="qstates5")) == [["001"]]
    with refused("--bit-order"):
        load(path, num_qubits=3, variable="mine")
    assert rows_of(load(path, num_qubits=3, variable="mine", bit_order="q0-right")) == [["100"]]
    with refused("0.5", "whole number"):
        load(path, num_qubits=3, variable="half", bit_order="q0-right")


def test_a_matrix_that_is_not_unitary_is_named(tmp_path):
    unitaries = UNITARIES.copy()
    unitaries[2, 1] *= 1.01
    with refused("lab.mat", "setting 2, qubit 1", "not unitary"):
        load(save_lab_file(tmp_path / "lab.mat", BITS, unitaries))


def test_files_that_inflate_past_the_limit(tmp_path):
    zeros = np.zeros((100, 1000, 3), np.uint8)
    np.savez_compressed(tmp_path / "a.npz", bits=zeros)
    savemat(tmp_path / "a.mat", {"bits": zeros}, do_compression=True)
    (tmp_path / "a.csv").write_text("3,4\n" * 100_000)
    (tmp_path / "a.json").write_text('[{"01": 20000}]')
    causes = {
        "a.npz": "inflated file",
        "a.mat": "inflated file",
        "a.csv": "file",
        "a.json": "shots",
    }
    for name, what in causes.items():
        with refused(f"the {what} would take", "limit"):
            load(tmp_path / name, max_bytes=100_000)


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("fault", ["type", "complex", "cells"])
def test_a_mat_file_that_would_crash_scipy_is_refused(tmp_path, write, fault, compress):
    cells = np.empty((1, 1), object)
    cells[0, 0] = np.eye(2)
    savemat(tmp_path / "lab.mat", {"u": cells, "qstates": [[1]]})
    data = bytearray((tmp_path / "lab.mat").read_bytes())
    if fault == "type":
        data[data.index(struct.pack("<II", 9, 32))] = 14
    elif fault == "complex":
        data[data.index(struct.pack("<III", 6, 8, 6)) + 9] = 8
    else:
        data[160:168] = struct.pack("<II", 2**16, 2**15)
    if compress:
        body = zlib.compress(data[128:])
        data[128:] = struct.pack("<II", 15, len(body)) + body
    with refused("lab.mat", "damaged"):
        load(write(data, "lab.mat"), num_qubits=1)


def test_hkp_text(write):
    record = load(write("A title\r\n3\r\nx -1 Y +1  Z 1 \r\n\r\nZ\t1\tZ\t-1\tX\t-1", "shots.txt"))
    assert rows_of(record) == [["100"], ["011"]]
    assert record.bases.tolist() == [[0, 1, 2], [2, 2, 0]]


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize("width", [1, 5, 70])
def test_each_snapshot_is_a_setting_in_the_order_of_the_file(write, width, repeats):
    bases = np.tile(Settings.draw("pauli", 30, width, seed=2).bases.repeat(repeats, axis=0), (2, 1))
    bits = random_bits(*bases.shape)
    record = load(write(hkp_text(bits, bases), "shots.txt"))
    assert np.array_equal(record.bits[:, 0], bits)
    assert np.array_equal(record.bases, bases)


def test_pennylane_bits_and_recipes(tmp_path):
    bits = BITS[:, 0]
    np.savez(tmp_path / "a.npz", bits=bits.astype(np.int8), recipes=BASES)
    np.save(tmp_path / "a.npy", np.asfortranarray([bits, BASES]))
    (tmp_path / "a.json").write_text(json.dumps({"bits": bits.tolist(), "recipes": BASES}))
    for name in ("a.npz", "a.npy", "a.json"):
        record = load(tmp_path / name)
        assert np.array_equal(record.bits[:, 0], bits)
        assert record.bases.tolist() == BASES
    np.save(tmp_path / "a.npy", BITS[:2])
    with refused("PennyLane", "bits=bits"):
        load(tmp_path / "a.npy")


def test_plain_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", bits=BITS, unitaries=UNITARIES)
    assert_holds(load(tmp_path / "a.npz"))
    np.savez(tmp_path / "a.npz", bits=BITS, unitaries=UNITARIES, bases=BASES)
    with refused("disagree"):
        load(tmp_path / "a.npz")


def test_randommeas_stores_1_for_the_first_basis_state(tmp_path):
    path = tmp_path / "group.npz"
    Record.from_paulis([[[1, 0]] * 3], [[2, 2]]).save(path, format="randommeas")
    stored = files.read_arrays(path)
    assert stored["measurement_results"].tolist() == [[[0, 1]] * 3]
    assert stored["measurement_results"].dtype == np.int64
    assert np.allclose(stored["measurement_settings"], [[np.eye(2)] * 2])
    assert [stored[name] for name in ("N", "NU", "NM")] == [2, 1, 3]
    z = 1 - 2 * load(path).bits.mean(axis=(0, 1))
    assert z.tolist() == [-1, 1]


def test_each_version_of_randommeas_in_julias_column_order(tmp_path):
    path = tmp_path / "group.npz"
    results, settings = np.asfortranarray(BITS + 1), np.asfortranarray(UNITARIES)
    np.savez(path, measurement_results=results, measurement_settings=settings)
    assert_holds(load(path))
    np.savez(path, measurement_results=results, local_unitaries=settings)
    assert_holds(load(path))
    np.savez(path, measurement_results=np.asfortranarray(1 - BITS), measurement_settings=settings)
    assert_holds(load(path))
    np.savez(path, measurement_results=[[[0, 1, 2]]])
    with refused("1 for |0>", "either 0 or 2"):
        load(path)


def test_randommeas_cannot_hold_unequal_shots(tmp_path):
    with refused("1 to 2"):
        Record([[[0]], [[0], [1]]]).save(tmp_path / "a.npz", format="randommeas")
    assert not list(tmp_path.iterdir())


def test_separate_unitaries(tmp_path, write):
    shots = write(csv_text(BITS, lambda shot: shot @ [4, 2, 1]))
    np.save(tmp_path / "u.npy", UNITARIES)
    np.savez(tmp_path / "u.npz", unitaries=UNITARIES)
    Record(1 - BITS, UNITARIES).save(tmp_path / "record.npz")
    save_lab_file(tmp_path / "u.mat", 1 - BITS, UNITARIES)
    for name in ("u.npy", "u.npz", "record.npz", "u.mat"):
        assert_holds(load(shots, bit_order="q0-left", settings_file=tmp_path / name))
    np.save(tmp_path / "u.npy", UNITARIES[:3])
    with refused("4 settings", "cover 3"):
        load(shots, bit_order="q0-left", settings_file=tmp_path / "u.npy")
    with refused("own settings", "--settings-file"):
        load(tmp_path / "record.npz", settings_file=tmp_path / "u.npy")


@pytest.mark.parametrize(
    "text",
    ["q0;q1;q2\nx;z;y\nZ;Z;X\n\nY;X;X\nY;Y;Z\n", "0 2 1\n2 2 0\n1 0 0\n1 1 2", json.dumps(BASES)],
)
def test_separate_bases(write, text):
    counts = write(json.dumps([{"0x1": 1}] * 4), "counts.json")
    assert load(counts, settings_file=write(text, "bases.txt")).bases.tolist() == BASES


@pytest.mark.parametrize(
    ("text", "word"),
    [("XZY\nZZX\n", "qubit order"), ("X,Z\nX,W\n", "setting 1"), ("none", "no settings")],
)
def test_unusable_bases(write, text, word):
    with refused("bases.txt", word):
        load(write('[{"01": 1}]', "counts.json"), settings_file=write(text, "bases.txt"))


def test_convert_command(cli, tmp_path, write):
    shots, output = write("0,1,2\n4,6,1\n"), tmp_path / "out.npz"
    options = ["--bit-order", "q0-left", "--num-qubits", 3]
    cli("convert", shots, output).assert_refused("shots.csv", "--no-header")
    cli("convert", tmp_path / "absent.csv", output).assert_refused("absent.csv", "No such file")
    cli("convert", shots, tmp_path / "out.csv", *options).assert_refused(".npz")
    cli("convert", shots, output, *options, "--header", "--to", "x").assert_refused("randommeas")
    assert not output.exists()
    assert cli("convert", shots, output, *options, "--header", "--to", "randommeas").status == 0
    assert "measurement_results" in files.read_arrays(output)
    assert rows_of(load(output)) == [["100", "110", "001"]]
    cli("convert", output, output).assert_refused("input itself")


def test_convert_replaces_a_file_only_when_told(cli, write):
    counts, output = write('[{"01": 1}]', "counts.json"), write(b"a day of shots", "run.npz")
    cli("convert", counts, output).assert_refused("run.npz already exists", "--overwrite")
    assert output.read_bytes() == b"a day of shots"
    assert cli("convert", counts, output, "--overwrite").status == 0
    assert rows_of(load(output)) == [["10"]]


def test_a_circuit_is_not_taken_for_shots(write):
    with refused("is a circuit", "qmlcp measure"):
        load(write("// mine\nOPENQASM 2.0;\nqreg q[2];\nh q[0];\n", "state.qasm"))
