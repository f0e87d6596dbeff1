"""The layout of a CSV file: which of its lines and columns hold outcomes."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import compress, groupby, pairwise, zip_longest

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records.formats.options import Options, named

SPREADSHEET_DIGITS = 15
"""The significant digits that a spreadsheet keeps of a number."""

_CONTENT = re.compile(r'[^\s,;"]')
# Not e, which numbers have too.
_LETTER = re.compile(r"[^\W\d_eE]")
_DECIMAL = re.compile(r"\+?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?")
_REGISTERS = re.compile(r"[01]+( [01]+)+")
# A failed value counts as a number, so that its row is reported and never taken for a title.
_NUMBER = re.compile(r"[-+]?(\d\S*|[01 ]+|nan|inf|infinity)|n/?a|null|none|#n/a|#\S+[!?]", re.I)
_LABELS = {"setting", "settings", "unitary", "index", "idx", "id", "row", "label", "run"}
_SETTINGS = {"setting", "unitary", "basis"}
_TRANSPOSED = "transpose the table, so that each row is a setting and each column a shot"


@dataclass(frozen=True)
class Table:
    """The outcomes of a CSV file.

    Attributes:
        text: every outcome as digits, row after row, with commas between them.
        shots: the number of outcomes in each row.
        line_numbers: where each row is in the file.
    """

    text: str
    shots: np.ndarray
    line_numbers: list[int]

    def line_of(self, index: int) -> int:
        """The line with the outcome of that index."""
        return self.line_numbers[np.searchsorted(np.cumsum(self.shots), index, side="right")]


def read_table(text: str, options: Options) -> Table:
    """Find the outcomes among titles, a header, row labels and empty cells."""
    lines = text.split("\n")
    filled = list(map(_CONTENT.search, lines))
    numbers = list(compress(range(1, len(lines) + 1), filled))
    lines = list(compress(lines, filled))
    separator = _separator(lines)
    margins = [len(line) - len(line.lstrip(separator)) for line in lines[len(lines) // 2 :][:100]]
    if margin := separator * min(margins, default=0):
        lines = [line.removeprefix(margin) for line in lines]
    start, names = _find_start(lines, numbers, separator, options.header)
    lines, numbers = lines[start:], numbers[start:]
    labelled = _has_labels(lines, names, separator, options.index_column)
    wanted = _shot_columns(names[labelled:])
    rows = [
        _outcomes(line, number, separator, labelled, wanted)
        for line, number in zip(lines, numbers, strict=True)
    ]
    if labelled:
        _check_labels([_first_cell(line, separator) for line in lines])
    shots = np.array([row.count(",") + 1 for row in rows])
    if filled[-1] and len(rows) > 2 and shots[-1] < shots[0] and len(set(shots[:-1])) == 1:
        raise InputError(
            f"the file looks truncated: it ends within line {numbers[-1]}, after {shots[-1]} of "
            f"{shots[0]} shots; if that row is complete, end it with a line break"
        )
    return Table(",".join(rows), shots, numbers)


def _separator(lines: list[str]) -> str:
    sample = "".join(line for line in lines[-100:-1] if not _LETTER.search(line))
    sample += "".join(lines[-1:])
    return next((mark for mark in ";,\t" if mark in sample), " ")


def _cells(line: str, separator: str) -> list[str]:
    """The cells of a line up to the last that is filled, without what marks them as text."""
    if separator == " ":
        line = line.strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"not a table of outcomes ({error})") from error
    cells = [cell.strip(" \t\xa0'\"=") for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _stem(name: str) -> str:
    """A column's name or a row's label without its number; a lone letter is a number too."""
    word = re.sub(r"[\W_]", "", name.lower())
    return re.sub(r"\d", "", word) if len(word) > 1 else ""


def _spells(cell: str, number: int) -> bool:
    """Whether the cell is that number, as in 2, 2.0 or 2.00e+00; 01 is a bit string."""
    if cell.isdigit():
        return cell == str(number)
    return bool(_DECIMAL.fullmatch(cell)) and Decimal(cell) == number


def _counts_up(cells: list[str], least: int) -> bool:
    return len(cells) >= least and any(
        all(_spells(cell, number) for number, cell in enumerate(cells, first)) for first in (0, 1)
    )


def _is_title(cells: list[str], last_row: list[str]) -> bool:
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    if not numbers:
        text = "".join(cells)
        return bool(_LETTER.search(text)) or not re.search(r"\d", text)
    return (
        not _NUMBER.fullmatch(cells[0])
        and 2 * numbers <= len(list(filter(None, cells)))
        and len(cells) != len(last_row)
        and _stem(cells[0]) != _stem(last_row[0])
    )


def _find_start(
    lines: list[str], numbers: list[int], separator: str, header: bool | None
) -> tuple[int, list[str]]:
    """The index of the first row of outcomes, and the names of the columns if there are any."""
    last_row = _cells(lines[-1], separator) if lines else []
    start = 0
    above: list[str] = []
    for line in lines:
        cells = _cells(line, separator)
        if not _is_title(cells, last_row):
            break
        start, above = start + 1, cells
    if start < len(lines) and not _names_columns(above, cells):
        above = []
        if _numbers_columns(cells, numbers[start]) if header is None else header:
            start, above = start + 1, cells
    if _is_prose(lines[start:]):
        raise InputError(
            "found no outcomes; text must be CSV with a row of them for each setting, counts in "
            "JSON, or Huang-Kueng-Preskill shots"
        )
    return start, above


def _is_prose(lines: list[str]) -> bool:
    """Whether lines from all over the text hold no numbers, or far more words than numbers."""
    sample = " ".join(line[:200] for line in lines[:: len(lines) // 20 + 1])
    return 10 * len(re.findall(r"\d+", sample)) <= len(re.findall(r"[^\W\d]{2,}", sample))


def _names_columns(above: list[str], first_row: list[str]) -> bool:
    return len(above) >= len(first_row) > 1 and not any(map(_NUMBER.fullmatch, above))


def _numbers_columns(cells: list[str], number: int) -> bool:
    """Whether a row of numbers is a header, as its corner shows when the rows have labels."""
    corner = cells[0].lower()
    if (corner in ("", "unnamed: 0") or corner in _LABELS) and _counts_up(cells[1:], 1):
        return True
    if _counts_up(cells, 3) or _counts_up(cells[1:], 3):
        raise InputError(
            f"line {number} runs {', '.join(cells[:4]):.60}, ... and may only number the columns; "
            "give header=True (--header) if so, or header=False (--no-header)"
        )
    return False


def _first_cell(line: str, separator: str) -> str:
    if '"' in line:
        return _cells(line, separator)[0]
    return line.lstrip(" ").partition(separator)[0].strip()


def _names_labels(names: list[str]) -> bool:
    """Whether the first column's name sets it apart from the shots."""
    if len(names) < 2:
        return False
    first, second, *others = map(_stem, names[:3])
    return names[0] in ("", "#") or (first != second and (first in _LABELS or others == [second]))


def _rises(cells: list[str]) -> bool:
    """Whether the cells count up, or rise for longer than outcomes do by chance."""
    return _counts_up(cells, 3) or (
        len(cells) >= 12
        and all(a.isdigit() and (len(a), a) < (len(b), b) for a, b in pairwise(cells))
    )


def _has_labels(lines: list[str], names: list[str], separator: str, told: bool | None) -> bool:
    """Whether the first column labels the rows."""
    if told is not None:
        return told
    if len(_cells(lines[0], separator)) == 1:
        return False
    labels = [_first_cell(line, separator) for line in lines]
    if _names_labels(names) or not any(map(_NUMBER.fullmatch, labels)):
        return True
    if _rises(labels):
        raise InputError(
            f"the first column runs {', '.join(labels[:3]):.60}, ... and may only number the rows; "
            "give index_column=True (--index-column) if so, or index_column=False "
            "(--no-index-column)"
        )
    if _counts_up_in_runs(labels):
        raise InputError(
            f"the first column runs from {labels[0]} to {labels[-1]} with repeats, as if each row "
            "were one shot of that setting; put all shots of a setting in one row, or give "
            "index_column=False (--no-index-column) if the column holds outcomes"
        )
    return False


def _counts_up_in_runs(labels: list[str]) -> bool:
    """Whether they run as 0, 0, 0, 1, 1, 1, ..., over too many rows for chance."""
    runs = [(label, len(list(rows))) for label, rows in groupby(labels)]
    repeated = all(length > 1 for _, length in runs)
    return len(labels) >= 12 and repeated and _counts_up([label for label, _ in runs], 2)


def _check_labels(labels: list[str]) -> None:
    if len(labels) > 1 and all(_stem(label) == "shot" for label in labels):
        raise InputError(f"the rows are labelled as shots; {_TRANSPOSED}")
    ((label, repeats),) = Counter(labels).most_common(1)
    if repeats > 1:
        raise InputError(
            f"{repeats} rows have the label {label!r:.40}; put all shots of a setting in one row"
        )


def _shot_columns(names: list[str]) -> list[bool] | None:
    """Which of the named columns hold shots, or None if all do."""
    stems = Counter(_stem(name) for name in names if name)
    if stems.keys() & {"qubit", "ion", "count", "counts", "probability", "frequency"}:
        raise InputError(
            "the header names qubits or counts; each column must be one shot of all qubits, and "
            "each row one setting"
        )
    if any(stems[stem] > 1 for stem in _SETTINGS):
        raise InputError(f"the header names settings; {_TRANSPOSED}")
    if len(stems) < 2:
        return None
    (stem, most), (_, second) = stems.most_common(2)
    if second > 1 or most == 1:
        raise InputError(
            f"cannot tell which of the columns {', '.join(names[:4]):.60} hold shots; name them "
            "alike, such as shot1, shot2, and delete the others"
        )
    return [not name or _stem(name) == stem for name in names]


def _plain_row(line: str, separator: str, labelled: bool) -> str:
    """The outcomes of a line that holds only digits, spaced or quoted alike; otherwise ""."""
    if labelled:
        label, _, line = line.lstrip(" ").partition(separator)
        if label.count('"') % 2:
            return ""
    line = line.strip(separator + " ")
    if line[:1] == line[-1:] == '"':
        line, separator = line[1:-1], f'"{separator}"'
    elif " " in line and separator != " ":
        separator += " "
    if separator != ",":
        if line.count(",") != line.count(separator) * ("," in separator):
            return ""
        line = line.replace(separator, ",")
    is_plain = not line.encode().translate(None, b"0123456789,") and ",," not in f",{line},"
    return line if is_plain else ""


def _outcomes(
    line: str, number: int, separator: str, labelled: bool, wanted: list[bool] | None
) -> str:
    """The outcomes of one line as digits, with commas between them."""
    if wanted is None and (plain := _plain_row(line, separator, labelled)):
        return plain
    cells = _cells(line, separator)[labelled:]
    if wanted is not None:
        cells = [cell for cell, keep in zip_longest(cells, wanted) if keep is not False]
    cells = list(filter(None, cells))
    if not cells:
        raise InputError(f"line {number} has no outcomes; delete it")
    try:
        if not all("." in cell for cell in cells):
            for cell in cells:
                if cell.endswith(".000"):
                    raise InputError(f"{cell!r:.40} may have a thousands separator; save without")
        return ",".join(map(_digits, cells))
    except InputError as error:
        raise InputError(f"line {number}: {error}") from error


@lru_cache(maxsize=2**14)
def _digits(cell: str) -> str:
    """The digits of an outcome, however it was formatted."""
    if cell.encode().isdigit():
        return cell
    if _REGISTERS.fullmatch(cell):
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
