"""CSV with a row per setting and a cell per shot, as integers or bit strings."""

import re

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.formats.csv_layout import (
    ROWS_BEYOND_CHANCE,
    SPREADSHEET_DIGITS,
    CsvSheet,
    read_sheet,
)
from qmlcp.records.formats.found import refuse_state_codes, unknown_layout
from qmlcp.records.formats.options import LoadOptions, named
from qmlcp.records.outcomes import Numerals, in_qubit_order
from qmlcp.records.record import Record

# So many different outcomes with only zeros after the 15th digit do not come by chance.
_ROUNDED_EVIDENCE = 32


def read_csv(text: str, options: LoadOptions) -> Record:
    """Read the cells as the user said, or in the only way that fits them."""
    if re.search(r"""[{,] ?['"]+[01 ]+['"]+: ?\d""", text[:10_000]):
        raise unknown_layout("the cells hold dictionaries of counts", text)
    sheet = read_sheet(text, options)
    cells, width = sheet.cells, options.width
    non_binary, padded = cells.first_non_binary(), bool(cells.zero_led.any())
    are_bits = options.cells == "bits" or (options.cells is None and padded)
    if non_binary is not None:
        _refuse_histograms(sheet, width)
        if options.cells is None and cells.longest == 1:
            refuse_state_codes(cells.read_as_integers(4), int(sheet.shots[0]), width)
        if are_bits:
            remedy = f"if the cells are integers, set {named('cells')} to integers"
            raise sheet.fault(non_binary, f"has a digit other than 0 or 1; {remedy}")
    if width is None and are_bits and padded:
        # A leading zero shows that none was dropped.
        width = int(np.bincount(cells.lengths[cells.zero_led]).argmax())
    width = options.require_layout(width)
    if options.cells is None and not are_bits and non_binary is None:
        _refuse_ambiguous(cells, width)
        are_bits = True
    arrays.check_shots(len(cells), width, options.max_bytes)
    _refuse_rounded(sheet, padded)
    words = _bits(sheet, width, padded) if are_bits else _integers(sheet, width)
    return Record.from_words(in_qubit_order(words, width, options.bit_order), sheet.shots, width)


def _bits(sheet: CsvSheet, width: int, padded: bool) -> np.ndarray:
    # Where some strings kept their zeros, a short one is damaged.
    lengths = sheet.cells.lengths
    if (wrong := lengths != width if padded else lengths > width).any():
        index = int(wrong.argmax())
        raise sheet.fault(index, f"has {lengths[index]} bits, but there are {width} qubits")
    return sheet.cells.read_as_bits(width)


def _integers(sheet: CsvSheet, width: int) -> np.ndarray:
    cells = sheet.cells
    try:
        return cells.read_as_integers(width)
    except InputError as error:
        index = max(np.flatnonzero(cells.lengths == cells.longest).tolist(), key=cells.__getitem__)
        raise sheet.fault(index, f"is too large: {error}") from error


def _refuse_histograms(sheet: CsvSheet, width: int | None) -> None:
    """Refuse a column of counts for each outcome: every row then adds up to the same shots."""
    cells, size = sheet.cells, int(sheet.shots[0])
    if size.bit_count() != 1 or (sheet.shots != size).any() or cells.longest > SPREADSHEET_DIGITS:
        return
    seen: set[tuple[int, ...]] = set()
    # The first row may be a header of bit strings.
    for start in range(size, min(len(cells), 2 * ROWS_BEYOND_CHANCE * size), size):
        seen.add(tuple(int(cells[index]) for index in range(start, start + size)))
        if len(set(map(sum, seen))) > 1:
            return
    if len(seen) >= (3 if size.bit_length() - 1 == width else ROWS_BEYOND_CHANCE):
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


def _refuse_rounded(sheet: CsvSheet, padded: bool) -> None:
    """Refuse long outcomes whose last digits a spreadsheet has replaced with zeros."""
    suspects = {}
    for index in map(int, np.flatnonzero(sheet.cells.lengths > SPREADSHEET_DIGITS)):
        significant = sheet.cells[index].lstrip("0")
        if significant[SPREADSHEET_DIGITS:].strip("0"):
            return
        if len(significant) > SPREADSHEET_DIGITS:
            suspects[significant] = index
    if len(suspects) >= (_ROUNDED_EVIDENCE if padded else 1):
        raise sheet.fault(
            min(suspects.values()),
            f"and the other cells have only zeros after {SPREADSHEET_DIGITS} digits, as when a "
            "spreadsheet rounds them; export the original again with the cells formatted as text",
        )
