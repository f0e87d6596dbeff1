import pytest

from qmlcp import InputError, load
from tests.records.samples import (
    csv_text,
    q0_left,
    q0_right,
    random_bits,
    refused,
    rows_of,
    strings_of,
)

LEFT = {"bit_order": "q0-left"}
CLEAN = "9,3,12\n7,0,5\n2,15,8\n"
SHOTS = [["1001", "0011", "1100"], ["0111", "0000", "0101"], ["0010", "1111", "1000"]]


@pytest.mark.parametrize("width", [5, 8, 15, 33, 63, 64, 65, 130])
@pytest.mark.parametrize(("bit_order", "string"), [("q0-left", q0_left), ("q0-right", q0_right)])
def test_integers_and_bit_strings_in_either_order(write, width, bit_order, string):
    bits = [random_bits(shots, width, seed=shots) for shots in (9, 4, 11)]
    for cell, options in [
        (string, {}),
        (lambda shot: int(string(shot), 2), {"num_qubits": width}),
        (lambda shot: int(string(shot)), {"num_qubits": width}),
    ]:
        record = load(write(csv_text(bits, cell)), bit_order=bit_order, **options)
        assert rows_of(record) == strings_of(bits)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.rstrip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n,,,\n \n"),
        "  9   3  12\n  7   0   5\n  2  15   8\n",
        ",,9,3,12\n,,7,0,5\n,,2,15,8\n",
        '"9","3","12"\n"7","0","5"\n"2","15","8"\n',
        "9.0,3.0,12.0\n7e0,0,5\n2.000000e+00,1.5E+01,8\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Quench at 5 ms; run 2\n\n" + CLEAN,
        "Exported,2024-01-01\nQubits,4\n\n" + CLEAN,
        "Messung für 4 Ionen\n".encode("cp1252") + CLEAN.encode(),
        "Shot 1,Shot 2,Shot 3\n" + CLEAN,
        "# a,b,c\n" + CLEAN,
        ",0,1,2\n0,9,3,12\n1,7,0,5\n2,2,15,8\n",
        '"","V1","V2","V3"\n"1",9,3,12\n"2",7,0,5\n"3",2,15,8\n',
        "Title\n,setting,1,2,3\n,4,9,3,12\n,6,7,0,5\n,5,2,15,8\n",
        "U1,9,3,12\nU2,7,0,5\nU3,2,15,8\n",
        "Einstellung,1,2,3\nU1,9,3,12\nU2,7,0,5\nU3,2,15,8\n",
        '"U, a",9,3,12\n"U, b",7,0,5\n"U, c",2,15,8\n',
        ",0E+00,1,2\n0,9,3,12\n1,7,0,5\n2,2,15,8\n",
        "time,s1,s2,s3,kelvin\n8,9,3,12,4\n3,7,0,5,4\n5,2,15,8,\n",
        '\'1001,\'0011,\'1100\n="0111",="0000",="0101"\n00 10,11 11,10 00\n',
        "1001,11,1100\n111,0,101\n10,1111,1000\n",
    ],
)
def test_files_as_people_save_them(write, text):
    assert rows_of(load(write(text), num_qubits=4, **LEFT)) == SHOTS


@pytest.mark.parametrize("cell", [q0_left, lambda shot: int(q0_left(shot), 2)])
def test_a_file_of_many_blocks(write, cell):
    bits = random_bits(100, 300, 11)
    assert rows_of(load(write(csv_text(bits, cell)), num_qubits=11, **LEFT)) == strings_of(bits)


def test_empty_cells_are_not_shots(write):
    record = load(write(",0,1,2\n0,9.0,3.0,\n1,7,,5\n2,2,15,8\n"), num_qubits=4, **LEFT)
    assert rows_of(record) == [["1001", "0011"], ["0111", "0101"], SHOTS[2]]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (CLEAN, {}, ["bit_order", "--bit-order", "q0-left", "num_qubits", "--num-qubits"]),
        (CLEAN, {"num_qubits": 4}, ["bit_order"]),
        ("011,101\n", {}, ["bit_order"]),
        ("111,101\n", LEFT, ["num_qubits"]),
        ("11,101\n", LEFT, ["num_qubits"]),
        (CLEAN, {"bit_order": "big"}, ["q0-left or q0-right", "'big'"]),
        (CLEAN, {"num_qubits": 0}, ["num_qubits", "at least 1"]),
    ],
)
def test_what_the_file_does_not_tell_is_asked_by_name(write, text, options, words):
    with refused(*words):
        load(write(text), **options)


@pytest.mark.parametrize(
    ("text", "name", "answers"),
    [
        ("10,1\n", "cells", {"bits": [["0010", "0001"]], "integers": [["1010", "0001"]]}),
        ("0,1\n1,1\n", "cells", {"integers": [["0000", "0001"], ["0001", "0001"]]}),
        ("0,1,2\n" + CLEAN, "header", {True: SHOTS, False: [["0000", "0001", "0010"], *SHOTS]}),
        ("name,1,2,3\nfirst,9,3,12\n", "header", {True: SHOTS[:1]}),
        (
            "1,9\n2,7\n3,2\n",
            "index_column",
            {
                True: [["1001"], ["0111"], ["0010"]],
                False: [["0001", "1001"], ["0010", "0111"], ["0011", "0010"]],
            },
        ),
        ("".join(f"{row},9\n" for row in range(2, 14)), "index_column", {True: [["1001"]] * 12}),
    ],
)
def test_a_file_with_two_readings_needs_an_answer(write, text, name, answers):
    with refused(name, "--" + name.replace("_", "-")):
        load(write(text), num_qubits=4, **LEFT)
    for answer, shots in answers.items():
        assert rows_of(load(write(text), num_qubits=4, **LEFT, **{name: answer})) == shots


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("9,3\n\n7,16\n", ["line 3", "'16'", "5 bits"]),
        ("9,3\n7,-1\n", ["line 2", "'-1'"]),
        ("9,3\n7,2.5\n", ["line 2", "'2.5'"]),
        ("NaN,3\n7,2\n", ["line 1", "'NaN'"]),
        ("#VALUE!,3\n7,2\n", ["line 1", "#VALUE!"]),
        ("7\nn/a\n", ["line 2", "n/a"]),
        ("about 9,3,12\n7,0,5\n", ["line 1", "about 9"]),
        ("9\t3\n7,2\n", ["line 1"]),
        ('9,"1,001"\n7,2\n', ["line 1", "1,001"]),
        ('"9","1,001"\n"7","2"\n', ["line 1", "1,001"]),
        ("9;1,001\n7;2\n", ["line 1", "1,001"]),
        ("9;1.000\n7;2\n", ["line 1", "thousands"]),
        ("0011,0121\n", ["line 1", "'0121'", "other than 0 or 1"]),
        ("0011,0101\n0011,01\n", ["line 2", "2 bits"]),
        ("00110,01010\n", ["5 bits", "4 qubits"]),
        ("9,3,12\n7,0,5\n2,1", ["truncated", "line 3"]),
        ("setting,outcome\n0,9\n0,3\n1,7\n", ["which of the columns", "one row"]),
        ("setting,q0,q1\n0,0,1\n0,1,1\n1,1,0\n", ["label '0'", "one row"]),
        ("ion1,ion2,ion3,ion4\n0,1,1,0\n1,1,0,0\n", ["each column were a qubit"]),
        ("outcome,count\n9,3\n7,2\n", ["which of the columns", "a cell for each shot"]),
        ("time,outcome\n9,3\n7,2\n", ["which of the columns"]),
        ("a,b,c\n", ["no outcomes"]),
        (",,\n", ["no outcomes"]),
        ("", ["empty"]),
        (CLEAN.encode("utf-16"), ["UTF-8"]),
    ],
)
def test_damaged_files_are_refused(write, text, words):
    with refused("shots.csv", *words):
        load(write(text), num_qubits=4, **LEFT)


@pytest.mark.parametrize(
    "number_format",
    [
        lambda number: f"{number:.5E}",
        lambda number: f"{number:.18e}",
        lambda number: f"{float(number)}",
        lambda number: str(number)[:15].ljust(len(str(number)), "0"),
        lambda number: str(number)[:15].ljust(len(str(number)), "0").zfill(20),
    ],
)
def test_bit_strings_that_a_spreadsheet_rounded_are_refused(write, number_format):
    text = csv_text(random_bits(8, 8, 20), lambda shot: number_format(int(q0_left(shot))))
    with refused("line 1", "spreadsheet", "as text"):
        load(write(text), num_qubits=20, cells="bits", **LEFT)


def test_long_bit_strings_may_end_in_zeros(write):
    shots = [["1" + "0" * 29, "01" + "0" * 28]]
    assert rows_of(load(write(",".join(shots[0])), **LEFT)) == shots


def test_one_qubit_needs_no_bit_order(write):
    assert rows_of(load(write("0,1\n1,1\n"), num_qubits=1)) == [["0", "1"], ["1", "1"]]


def test_a_short_histogram_with_a_column_for_each_outcome_is_refused(write):
    with refused("add up to 6", "counts"):
        load(write("3,0,0,3\n1,2,2,1\n0,3,3,0\n2,1,2,1\n"), num_qubits=2, **LEFT)


@pytest.mark.parametrize("header", ["", "00,01,10,11\n", "P00,P01,P10,P11\n"])
def test_histograms_are_refused(write, header):
    rows = "".join(f"{k},{14 - k},{k % 3},{6 - k % 3}\n" for k in range(14))
    with refused("add up to 20", "counts"):
        load(write(header + rows), num_qubits=4, index_column=False, **LEFT)


def test_shots_that_never_change_are_no_histogram(write):
    assert load(write("5,5,5,5\n" * 30), num_qubits=3, **LEFT).total_shots == 120


@pytest.mark.parametrize("form", ["{:.1f}", "{:.18e}"])
def test_an_index_written_as_floats_is_not_read_as_shots(write, form):
    rows = [[k, *map(int, row.split(","))] for k, row in enumerate(CLEAN.split())]
    text = "".join(",".join(map(form.format, row)) + "\n" for row in rows)
    with refused("--index-column"):
        load(write(text), num_qubits=4, **LEFT)
    header = "," + ",".join(map(form.format, range(3))) + "\n"
    assert rows_of(load(write(header + text), num_qubits=4, **LEFT)) == SHOTS


@pytest.mark.parametrize("first", [0, 1])
def test_a_row_for_each_shot_after_its_settings_number_is_refused(write, first):
    path = write("".join(f"{first + row // 4},{7 * row % 16}\n" for row in range(12)))
    with pytest.raises(InputError, match="all shots of a setting in one row"):
        load(path, num_qubits=4, **LEFT)
    assert load(path, num_qubits=4, index_column=False, **LEFT).shots.tolist() == [2] * 12
