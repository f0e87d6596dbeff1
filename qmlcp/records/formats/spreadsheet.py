"""CSV with a row per setting and a cell per shot, as integers or bit strings."""

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.formats.options import Options, in_qubit_order, named, require_layout
from qmlcp.records.formats.table import SPREADSHEET_DIGITS, Table, read_table
from qmlcp.records.outcomes import Numerals
from qmlcp.records.record import Record

# So many different outcomes with only zeros after the 15th digit do not come by chance.
_ROUNDED_EVIDENCE = 32
# Nor do so many different rows with one sum.
_HISTOGRAM_EVIDENCE = 12


def read_csv(text: str, options: Options) -> Record:
    """Read the cells as the user said, or in the only way that fits them."""
    table = read_table(text, options)
    cells = Numerals(table.text)
    non_binary = cells.first_non_binary()
    padded = bool(cells.zero_led.any())
    if non_binary is not None:
        _refuse_histograms(cells, table)
    are_bits = options.cells == "bits" or (options.cells is None and padded)
    if are_bits and non_binary is not None:
        raise InputError(
            f"line {table.line_of(non_binary)}: {cells[non_binary]!r:.40} has a digit other than 0 "
            f"or 1; if the cells are integers, set {named('cells')} to integers"
        )
    width = options.width
    if width is None and are_bits and padded:
        # A leading zero shows that none was dropped.
        width = int(np.bincount(cells.lengths[cells.zero_led]).argmax())
    width = require_layout(options.bit_order, width)
    if options.cells is None and not are_bits and non_binary is None:
        _refuse_ambiguous(cells, width)
        are_bits = True
    if are_bits:
        _refuse_misfits(cells, table, width, padded)
    _refuse_rounded(cells, table, padded)
    words = cells.read_as_bits(width) if are_bits else _integers(cells, table, width)
    return Record.from_words(in_qubit_order(words, width, options.bit_order), table.shots, width)


def _integers(cells: Numerals, table: Table, width: int) -> np.ndarray:
    arrays.check_shots(len(cells), width)
    try:
        return cells.read_as_integers(width)
    except InputError as error:
        index = int(max(np.flatnonzero(cells.lengths == cells.longest), key=cells.__getitem__))
        raise InputError(f"line {table.line_of(index)}, {cells[index]!r:.40}: {error}") from error


def _refuse_histograms(cells: Numerals, table: Table) -> None:
    """Refuse a column of counts for each outcome: every row then adds up to the same shots."""
    size, rows = int(table.shots[0]), min(len(table.shots), 2 * _HISTOGRAM_EVIDENCE)
    if size.bit_count() != 1 or (table.shots != size).any() or cells.longest > SPREADSHEET_DIGITS:
        return
    seen: set[tuple[int, ...]] = set()
    # The first row may be a header of bit strings.
    for start in range(size, rows * size, size):
        seen.add(tuple(int(cells[index]) for index in range(start, start + size)))
        if len(set(map(sum, seen))) > 1:
            return
    if len(seen) >= _HISTOGRAM_EVIDENCE:
        raise InputError(
            f"the rows each add up to {sum(seen.pop())}, so the cells look like counts of "
            "outcomes; give a cell for each shot, or the counts as JSON, one dictionary per setting"
        )


def _refuse_ambiguous(cells: Numerals, width: int) -> None:
    """Refuse 0s and 1s without leading zeros, unless they are too large to be integers."""
    if cells.longest == 1 and width > 1:
        raise InputError(
            f"every cell is 0 or 1, as if each column were a qubit, but a cell must hold one shot "
            f"of all {width} qubits; if it does, set {named('cells')} to integers"
        )
    if cells.longest > 1 and (10 ** (cells.longest - 1)).bit_length() <= width:
        raise InputError(
            "the cells could be integers or bit strings that lost their leading zeros; set "
            f"{named('cells')} to integers or bits"
        )


def _refuse_misfits(cells: Numerals, table: Table, width: int, padded: bool) -> None:
    # Where some strings kept their zeros, a short one is damaged.
    wrong = cells.lengths != width if padded else cells.lengths > width
    if wrong.any():
        index = int(wrong.argmax())
        raise InputError(
            f"line {table.line_of(index)}: the bit string {cells[index]!r:.40} has "
            f"{cells.lengths[index]} bits, but there are {width} qubits"
        )


def _refuse_rounded(cells: Numerals, table: Table, padded: bool) -> None:
    """Refuse long outcomes whose last digits a spreadsheet has replaced with zeros."""
    if cells.longest <= SPREADSHEET_DIGITS:
        return
    suspects = {}
    for index in map(int, np.flatnonzero(cells.lengths > SPREADSHEET_DIGITS)):
        significant = cells[index].lstrip("0")
        if significant[SPREADSHEET_DIGITS:].strip("0"):
            return
        if len(significant) > SPREADSHEET_DIGITS:
            suspects[significant] = index
    if len(suspects) >= (_ROUNDED_EVIDENCE if padded else 1):
        index = next(iter(suspects.values()))
        raise InputError(
            f"line {table.line_of(index)}: {cells[index]!r:.40} and the other cells have only "
            f"zeros after {SPREADSHEET_DIGITS} digits, as when a spreadsheet rounds them; export "
            "the original again with the cells formatted as text"
        )
