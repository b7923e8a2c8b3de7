"""A table of any file format as named columns, with the location of each row for error messages."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mmcl_bench.data.names import listed, tidy
from mmcl_bench.errors import UserError


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: dict[str, Sequence[Any]]  # keyed by `normalize_column_name`
    row_count: int
    locate_row: Callable[[int], str]  # the file and line of a row index
    duplicate_names: Collection[str] = ()
    class_names: dict[str, list[str]] = field(default_factory=dict)  # for columns of class indices
    notes: list[str] = field(default_factory=list)

    def get_column(self, name: str, advice: str = "Check its header.") -> Sequence[Any]:
        """Return the column `name`. If it is absent, raise a UserError that ends in `advice`."""
        if name in self.duplicate_names:
            raise UserError(f"{self.path} has several columns named {name}. Rename all but one.")
        if name not in self.columns:
            raise UserError(f"{self.path} has no column named {name}, only: {listed(self.columns, 20)}. {advice}")
        return self.columns[name]

    def add_constant_column(self, name: str, value: str) -> "Sheet":
        """Return a copy with `value` in every row of the column `name`, unless that column exists."""
        return replace(self, columns=self.columns | {name: self.columns.get(name, [value] * self.row_count)})


@lru_cache(maxsize=4096)  # JSON repeats the names in every row
def normalize_column_name(name: str) -> str:
    return "_".join(tidy(name).casefold().split())


def find_duplicate_names(names: Iterable[str]) -> set[str]:
    return {name for name, count in Counter(map(normalize_column_name, names)).items() if count > 1}


def concatenate_sheets(sheets: Sequence[Sheet]) -> Sheet:
    """Return the rows of all `sheets`, with None where one of them lacks a column."""
    if len(sheets) == 1:
        return sheets[0]
    names = dict.fromkeys(name for sheet in sheets for name in sheet.columns)
    rows = [(sheet, row) for sheet in sheets for row in range(sheet.row_count)]
    return Sheet(
        sheets[0].path,
        {name: [sheet.columns[name][row] if name in sheet.columns else None for sheet, row in rows] for name in names},
        len(rows),
        lambda row: rows[row][0].locate_row(rows[row][1]),
        {name for sheet in sheets for name in sheet.duplicate_names},
        notes=[note for sheet in sheets for note in sheet.notes],
    )
