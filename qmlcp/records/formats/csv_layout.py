"""The layout of a CSV file: which of its lines and columns hold outcomes."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import zip_longest

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records.formats.options import LoadOptions, named
from qmlcp.records.outcomes import Numerals

SPREADSHEET_DIGITS = 15
"""The significant digits that a spreadsheet keeps of a number."""

ROWS_BEYOND_CHANCE = 12
"""Outcomes do not keep to a pattern, such as rising or having one sum, for so many rows."""

_CONTENT = re.compile(r'[^\s,;"]')
_DECIMAL = re.compile(r"\+?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?")
# What only resembles a number is reported in its row, and never taken for a title or a label.
_NUMERIC = re.compile(r"[-+]?\d\S*|\W*\d[\W\d]*")
_LAYOUT = "put all shots of a setting in one row, with a cell for each shot of all qubits"


@dataclass(frozen=True)
class CsvSheet:
    """The outcomes of a CSV file, how many each row has, and the line number of each row."""

    cells: Numerals
    shots: np.ndarray
    line_numbers: list[int]

    def fault(self, index: int, text: str) -> InputError:
        """An error about the cell of that index."""
        row = np.searchsorted(np.cumsum(self.shots), index, side="right")
        return InputError(f"line {self.line_numbers[row]}: {self.cells[index]!r:.40} {text}")


def read_sheet(text: str, options: LoadOptions) -> CsvSheet:
    """Find the outcomes among titles, a header, row labels and empty cells."""
    filled = {n: line for n, line in enumerate(text.split("\n"), 1) if _CONTENT.search(line)}
    numbers, lines = list(filled), list(filled.values())
    sample = "".join([line for line in lines[-100:] if not re.search("[A-Za-z]{2}", line)])
    separator = next((mark for mark in ";,\t" if mark in sample + "".join(lines[-1:])), " ")
    margins = [len(line) - len(line.lstrip(separator)) for line in lines[len(lines) // 2 :][:100]]
    if margin := separator * min(margins, default=0):
        lines = [line.removeprefix(margin) for line in lines]
    start, names = _find_start(lines, separator, options.header)
    numbers, lines = numbers[start:], lines[start:]
    if not lines:
        raise InputError(
            "found no outcomes; text must be CSV with a row of them for each setting, counts in "
            "JSON, or Huang-Kueng-Preskill shots"
        )
    labelled = _has_labels(lines, names, separator, options.index_column)
    wanted = _shot_columns(names[labelled:])
    rows = []
    for number, line in zip(numbers, lines, strict=True):
        try:
            rows.append(_outcomes(line, separator, labelled, wanted))
        except InputError as error:
            raise InputError(f"line {number}: {error}") from error
    shots = np.array([row.count(",") + 1 for row in rows])
    if text.endswith(lines[-1]) and len(rows) > 2 and shots[-1] < min(shots[:-1]) == max(shots):
        raise InputError(
            f"the file looks truncated: it ends within line {numbers[-1]}, after {shots[-1]} of "
            f"{shots[0]} shots; if that row is complete, end it with a line break"
        )
    return CsvSheet(Numerals(",".join(rows)), shots, numbers)


def _cells(line: str, separator: str) -> list[str]:
    """The cells of a line up to the last that is filled, without what marks them as text."""
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"not a table of outcomes ({error})") from error
    cells = [cell.strip(" \t\xa0'\"=") for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _stem(name: str) -> str:
    """A name without its number, such as "shot" for "Shot 2"; a lone letter is a number too."""
    word = re.sub(r"[\W_]", "", name.lower())
    return re.sub(r"\d", "", word) if len(word) > 1 and not _NUMERIC.fullmatch(name) else ""


def _values(cells: list[str]) -> list[float]:
    """The numbers in cells such as 2, 2.0 or 2.00e+00; none if any is a bit string such as 01."""
    are_numbers = all(_DECIMAL.fullmatch(cell) and not re.match(r"0\d", cell) for cell in cells)
    return list(map(float, cells)) if are_numbers else []


def _counts_up(cells: list[str], least: int = 3) -> bool:
    size = len(cells)
    return size >= least and _values(cells) in (list(range(size)), list(range(1, size + 1)))


def _is_title(cells: list[str], last_row: list[str]) -> bool:
    """Whether the row has no numbers, or is a name and its value, unlike the table's last row."""
    numbers = sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells)
    has_name = cells[0] == "#" or _stem(cells[0]) not in ("", _stem(last_row[0]))
    unlike = has_name and len(cells) != len(last_row)
    return not numbers or (unlike and 2 * numbers <= len(list(filter(None, cells))))


def _find_start(lines: list[str], separator: str, header: bool | None) -> tuple[int, list[str]]:
    """The index of the first row of outcomes, and the names of the columns if there are any."""
    last_row, above = _cells(lines[-1], separator) if lines else [], list[str]()
    for start, line in enumerate(lines):
        if _is_title(cells := _cells(line, separator), last_row):
            above = cells
        elif len(above) >= len(cells) > 1 and not any(map(_NUMERIC.fullmatch, above)):
            return start, above
        elif _numbers_columns(cells, last_row) if header is None else header:
            return start + 1, cells
        else:
            return start, []
    return len(lines), []


def _numbers_columns(cells: list[str], last_row: list[str]) -> bool:
    """Whether a row of numbers is a header, as a corner unlike the labels below it shows."""
    corner, label = (re.sub(r"\d+", "0", row[0]) for row in (cells, last_row))
    unlike = "0" in label and corner != label and not _NUMERIC.fullmatch(corner)
    if (unlike or not corner) and _counts_up(cells[1:], least=1):
        return True
    if _counts_up(cells) or _counts_up(cells[1:]):
        raise InputError(
            f"the first row runs {', '.join(cells[:4]):.60}, ... and may only number the columns; "
            "give header=True (--header) if so, or header=False (--no-header)"
        )
    return False


def _has_labels(lines: list[str], names: list[str], separator: str, told: bool | None) -> bool:
    """Whether the first column labels the rows: it holds text, or its name sets it apart."""
    if told is False or (told is None and len(_cells(lines[0], separator)) == 1):
        return False
    heads = (line if '"' in line else line.lstrip(" ").partition(separator)[0] for line in lines)
    labels = [_cells(head, separator)[0] if head else "" for head in heads]
    values = _values(labels)
    rises = _counts_up(labels) or (
        len(values) >= ROWS_BEYOND_CHANCE and values == sorted(values) and values[0] < values[-1]
    )
    first, second, third = [*map(_stem, names[:3]), None, None, None][:3]
    apart = names[:1] in ([""], ["#"]) or (first != second and (second == third or rises))
    if told or apart or not any(map(_NUMERIC.fullmatch, labels)):
        ((label, repeats),) = Counter(labels).most_common(1)
        if repeats > 1:
            raise InputError(f"{repeats} rows have the label {label!r:.40}; {_LAYOUT}")
        return True
    if rises:
        raise InputError(
            f"the first column runs {', '.join(labels[:3]):.60}, ... and may only number the rows; "
            f"if so, {_LAYOUT}, and give index_column=True (--index-column); if not, give "
            "index_column=False (--no-index-column)"
        )
    return False


def _shot_columns(names: list[str]) -> list[bool]:
    """Which of the named columns hold shots: those that are named alike. Empty if all do."""
    stems = Counter(_stem(name) for name in names if name)
    if len(stems) < 2:
        return []
    (stem, most), (_, second) = stems.most_common(2)
    if second > 1 or most == 1:
        raise InputError(
            f"cannot tell which of the columns {', '.join(names[:4]):.60} hold shots; {_LAYOUT}, "
            "and name the columns alike, such as shot1, shot2"
        )
    return [not name or _stem(name) == stem for name in names]


def _outcomes(line: str, separator: str, labelled: bool, wanted: list[bool]) -> str:
    """The outcomes of one line as digits, with commas between them."""
    plain = (line.partition(separator)[2] if labelled else line).strip(separator + " ")
    if separator != " ":
        plain = plain.replace(separator + " ", separator)
    others = plain.encode().translate(None, b"0123456789" + separator.encode())
    if plain and not (wanted or others or separator * 2 in plain or line[0] == " "):
        return plain.replace(separator, ",")
    columns = zip_longest(_cells(line, separator)[labelled:], wanted)
    cells = [cell for cell, keep in columns if cell and keep is not False]
    if not cells:
        raise InputError("it has no outcomes; delete it")
    grouped = next((cell for cell in cells if cell.endswith(".000")), None)
    if grouped and not all("." in cell for cell in cells):
        raise InputError(f"{grouped!r:.40} may have a thousands separator; save without")
    return ",".join(map(_digits, cells))


@lru_cache(maxsize=2**14)
def _digits(cell: str) -> str:
    """The digits of an outcome, however it was formatted."""
    if re.fullmatch(r"[0-9]+|[01]+( [01]+)+", cell):
        return cell.replace(" ", "")
    if _DECIMAL.fullmatch(cell):
        value = Decimal(cell)
        # 1.01E+11 has a positive exponent once its point is moved: its last digits are missing.
        if int(value.as_tuple().exponent) > 0 or value >= 10**SPREADSHEET_DIGITS:
            raise InputError(
                f"{cell!r:.40} was rounded, as by a spreadsheet, and its bits are lost; export the "
                "original again with the cells formatted as text"
            )
        if value == int(value):
            return str(int(value))
    raise InputError(
        f"{cell!r:.40} is not an outcome: each cell must be a whole number without separators, or "
        f"a string of 0s and 1s; a first column of labels needs {named('index_column')}"
    )
