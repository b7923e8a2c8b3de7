"""What CSV files and worksheets share: a header among title rows, a row of units and a row of totals."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, get_args

from mmcl_bench.data.names import listed
from mmcl_bench.data.readers.numbers import DecimalMark, parse_number
from mmcl_bench.data.readers.sheets import Sheet, find_duplicate_names, normalize_column_name
from mmcl_bench.errors import UserError

NumberedRow = tuple[int, list[Any]]  # the 1-based line number, and the cells; an empty cell is ""

MAX_TITLE_ROWS = 50
TOTAL_CAPTION = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def score_header(cells: Sequence[Any], expected_names: Collection[str]) -> tuple[int, int]:
    """Return a sort key that is highest for the header row: the count of `expected_names`, then the width."""
    names = [normalize_column_name(str(cell)) for cell in cells]
    match_count = len(set(names) & set(expected_names))
    width = 1 + sum(map(bool, names[1:]))  # pandas leaves the first header cell empty
    return match_count, width if match_count else min(width, 2)


def build_sheet(path: Path, rows: list[NumberedRow], titles: list[str], locate_line: Callable[[int], str]) -> Sheet:
    """Convert rows to columns.

    Args:
        path: The file.
        rows: The header, then each non-blank row. No row is narrower than the header's last name.
        titles: The non-blank lines above the header.
        locate_line: Returns the location of a line number.
    """
    (_, header), *rows = rows
    for line_number, cells in rows:
        if cells == header:
            raise UserError(f"{locate_line(line_number)} repeats the header. Remove it.")
    notes = []
    if titles:
        notes.append(f"Skipped above the header of {path.name}: {listed((repr(title[:40]) for title in titles), 2)}.")
    if len(rows) > 2 and _is_totals_row(rows[-1][1], rows[:-1]):
        notes.append(f"Skipped a row of totals: {locate_line(rows.pop()[0])}.")
    if len(rows) > 2 and _is_units_row(rows[0][1], rows[1:]):
        notes.append(f"Skipped a row of units: {locate_line(rows.pop(0)[0])}.")
    names = [normalize_column_name(str(cell)) for cell in header]
    return Sheet(
        path,
        {name: [cells[index] for _, cells in rows] for index, name in enumerate(names) if name},
        len(rows),
        lambda row: locate_line(rows[row][0]),
        find_duplicate_names(names),
        notes=notes,
    )


def _is_totals_row(cells: list[Any], other_rows: list[NumberedRow]) -> bool:
    """Return whether `cells` is a caption such as "Total", followed only by empty cells and column sums."""
    (_, caption), *totals = [(index, cell) for index, cell in enumerate(cells) if cell != ""]
    if not TOTAL_CAPTION.fullmatch(str(caption)):
        return False

    def is_column_sum(index: int, total: Any, decimal_mark: DecimalMark) -> bool:
        column_sum = sum(_to_number(row[index], decimal_mark) or 0 for _, row in other_rows)
        value = _to_number(total, decimal_mark)
        return value is not None and math.isclose(value, column_sum, rel_tol=1e-3, abs_tol=0.01)

    return any(all(is_column_sum(*total, mark) for total in totals) for mark in get_args(DecimalMark))


def _is_units_row(cells: list[Any], other_rows: list[NumberedRow]) -> bool:
    """Return whether `cells` has non-numeric text above numeric columns, and nothing else."""
    return all(
        not re.match(r"\W*\d", str(cell)) and all(_is_number(row[index]) for _, row in other_rows)
        for index, cell in enumerate(cells)
        if cell != ""
    )


def _is_number(cell: Any) -> bool:
    return any(_to_number(cell, mark) is not None for mark in get_args(DecimalMark))


def _to_number(cell: Any, decimal_mark: DecimalMark) -> float | None:
    return cell if isinstance(cell, int | float) else parse_number(str(cell), decimal_mark)
