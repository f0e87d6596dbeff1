"""Seeded damage to files of every format."""

import json
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qmlcp import InputError, Record, load
from qmlcp.records import Settings
from tests.records import samples

BITS = samples.random_bits(5, 6, 4)
CUE = Settings.draw("cue", 5, 4, seed=0)
PAULI = Settings.draw("pauli", 5, 4, seed=0)
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
LAYOUT = {"bit_order": "q0-left", "num_qubits": 4}


def damaged(data, rng):
    """The bytes cut short, with a byte changed, or with a stretch removed."""
    at = rng.integers(len(data))
    changed = data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]
    return [data[:at], changed, data[:at] + data[at + rng.integers(1, 9) :]][rng.integers(3)]


def survivors(path, trials, **options):
    """The records read from damaged copies; anything but a one-line InputError propagates."""
    data, rng = path.read_bytes(), np.random.default_rng(0)
    for _ in range(trials):
        path.write_bytes(damaged(data, rng))
        try:
            yield load(path, **options)
        except InputError as error:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error)


@pytest.mark.parametrize("name", ["qmlcp.npz", "randommeas.npz", "lab.mat"])
def test_checksummed_files_give_the_same_record_or_an_error(tmp_path, name):
    path = tmp_path / name
    if path.suffix == ".mat":
        samples.save_lab_file(path, BITS, CUE.unitaries)
    else:
        Record(BITS, CUE).save(path, format=path.stem)
    for record in survivors(path, 200 if path.suffix == ".mat" else 1000):
        assert np.array_equal(record.bits, BITS)
        assert np.array_equal(record.unitaries, CUE.unitaries)


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("bits.csv", samples.csv_text(BITS), LAYOUT),
        ("integers.csv", samples.csv_text(BITS, lambda shot: shot @ [8, 4, 2, 1]), LAYOUT),
        ("counts.json", json.dumps([Counter(map(samples.q0_right, s)) for s in BITS]), {}),
        ("shots.txt", samples.hkp_text(BITS[:, 0], PAULI.bases), {}),
    ],
    ids=["bits", "integers", "counts", "hkp"],
)
def test_damage_to_text_stays_where_it_is(write, name, text, options):
    """Text has no checksum, so damage may leave a valid file, but never alters its other rows."""
    path = write(text, name)
    intact = samples.rows_of(load(path, **options))
    for record in survivors(path, 600, **options):
        assert record.num_qubits == 4
        assert sum(row not in intact for row in samples.rows_of(record)) <= 2


def test_files_without_a_checksum_never_crash(tmp_path):
    np.save(tmp_path / "a.npy", [BITS[:, 0], PAULI.bases])
    samples.save_lab_file(tmp_path / "a.mat", BITS, CUE.unitaries, compress=False)
    # Each .mat file that passes the first checks starts a process.
    for name, trials in (("a.npy", 1000), ("a.mat", 30)):
        for record in survivors(tmp_path / name, trials):
            assert record.num_qubits <= 4


def test_a_directory_entry_that_swallows_the_settings_is_noticed(tmp_path):
    path = tmp_path / "shots.npz"
    Record(BITS, CUE).save(path, format="randommeas")
    data = bytearray(path.read_bytes())
    # The length of the comment of the entry before the last.
    data[data.rindex(b"PK\1\2", 0, data.rindex(b"PK\1\2")) + 33] = 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="hides an array"):
        load(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damage")


@SEEDED
@given(
    rows=st.lists(st.lists(st.integers(0, 15), min_size=1, max_size=5), min_size=1, max_size=5),
    style=st.sampled_from(["{:04b}", "{:b}", "{}", "{}.0", '"{:04b}"', "{:.18e}"]),
    separator=st.sampled_from([",", ";", "\t", " ", ", "]),
    title=st.sampled_from(["", "Quench\n", "Quench\n\n"]),
)
def test_a_csv_is_read_rightly_or_asks(folder, rows, style, separator, title):
    path = folder / "a.csv"
    path.write_text(title + "".join(separator.join(map(style.format, r)) + "\n" for r in rows))
    try:
        record = load(path, **LAYOUT)
    except InputError as error:
        assert any(option in str(error) for option in ("--cells", "--header", "--index-column"))
        cells = "bits" if "b" in style else "integers"
        record = load(path, **LAYOUT, cells=cells, header=False, index_column=False)
    assert samples.rows_of(record) == [[f"{value:04b}" for value in row] for row in rows]


MEMBERS = ["counts", "bits", "bases", "unitaries", "measurement_results", "qstates", "num_qubits"]
MEMBERS += ["results", "data", "samples", "metadata", "m_idx", "recipes", "__type__", "__value__"]
NAMES = st.sampled_from([*MEMBERS, "bit_order", "header", "01", "0x1", "X", "Result", "DataBin"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@SEEDED
@given(content=JSON.map(json.dumps) | st.text('01 ,;"\nX-.e9'))
def test_any_text_gives_a_record_or_an_input_error(folder, content):
    path = folder / "anything"
    path.write_text(content)
    with suppress(InputError):
        assert load(path, num_qubits=1).num_qubits == 1
