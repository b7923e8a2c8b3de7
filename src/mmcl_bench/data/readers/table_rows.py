"""One split's rows of a table, parsed by the role of each column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mmcl_bench.data.names import listed
from mmcl_bench.data.readers import cells
from mmcl_bench.data.readers.numbers import DecimalMark, infer_decimal_mark
from mmcl_bench.data.readers.sheets import Sheet
from mmcl_bench.data.readers.table_columns import Roles
from mmcl_bench.data.records import Items
from mmcl_bench.errors import UserError

CellParser = Callable[[Any], Any]


@dataclass(frozen=True)
class _LazyItems(Sequence[Any]):
    """Items that are parsed on access, since a Parquet file may be larger than memory."""

    indices: Sequence[int]
    parse_row: Callable[[int], Any]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row: Any) -> Any:
        return self.parse_row(self.indices[row])


@dataclass(frozen=True)
class TableRows:
    sheet: Sheet
    roles: Roles
    indices: Sequence[int]  # into `sheet`

    def locate_row(self, row: int) -> str:
        return self.sheet.locate_row(self.indices[row])

    def parse_inputs(self, root: str, decimal_mark: DecimalMark) -> dict[str, Items]:
        """Return the items of each modality. Relative paths start from the directory `root`."""
        columns, parse_file = self.roles.columns, partial(cells.parse_file, root=root)
        inputs: dict[str, Items] = {
            role: _LazyItems(self.indices, partial(self._parse_cell, columns[role][0], parse_file))
            for role in ("image", "audio")
            if role in columns
        }
        if names := columns.get("text", []) + columns.get("question", []):
            texts = ([self._parse_cell(name, cells.parse_text, index) for name in names] for index in self.indices)
            inputs["text"] = ["\n".join(filter(None, parts)) or None for parts in texts]
        parse_array = partial(cells.parse_array, root=root, decimal_mark=decimal_mark)
        for modality, names in self.roles.features.items():
            inputs[modality] = _LazyItems(self.indices, partial(self._parse_features, names, parse_array))
        return inputs

    def parse_optional(self, role: str, parse: CellParser) -> list[Any] | None:
        """Return each row's value for `role`, or None if the table has no such column."""
        if role not in self.roles.columns:
            return None
        return [self._parse_cell(self.roles.columns[role][0], parse, index) for index in self.indices]

    def parse_required(self, role: str, parse: CellParser) -> list[Any] | None:
        """Like `parse_optional`, but an empty cell is an error."""
        values = self.parse_optional(role, parse)
        if values is None or not (empty_count := values.count(None)):
            return values
        advice = "Fill it in or remove the row."
        if empty_count == len(values):
            advice = f"To leave the column out, set dataset.columns.{role}=false."
            if role in ("label", "answer"):
                advice += " For an unlabelled test split, set dataset.test_split=validation or cut."
        others = f", nor do {empty_count - 1:,} more rows" if empty_count > 1 else ""
        raise UserError(f"{self.locate_row(values.index(None))} has no {role}{others}. {advice}")

    def infer_decimal_mark(self) -> DecimalMark:
        """Return the decimal mark of the feature columns, from all rows of the sheet."""
        names = [name for names in self.roles.features.values() for name in names]
        # A column that is not a list is Parquet, which stores numbers as such and is read lazily.
        columns = {name: column for name in names if isinstance(column := self.sheet.columns[name], list)}

        def is_formatted(cell: Any, marks: str) -> bool:
            return isinstance(cell, str) and "[" not in cell and any(map(cell.__contains__, marks))

        if not any(is_formatted(cell, ",") for column in columns.values() for cell in column):
            return "point"
        formatted = (
            ((index, name), cell)
            for name, column in columns.items()
            for index, cell in enumerate(column)
            if is_formatted(cell, ",.")
        )
        try:
            return infer_decimal_mark(formatted, lambda key: f"{self.sheet.locate_row(key[0])}, column {key[1]}")
        except ValueError as error:
            raise UserError(str(error)) from error

    def _parse_cell(self, name: str, parse: CellParser, index: int) -> Any:
        cell = self.sheet.get_column(name)[index]
        if (class_names := self.sheet.class_names.get(name)) and isinstance(cell, int):
            cell = class_names[cell] if 0 <= cell < len(class_names) else None  # the Hub writes -1 for no label
        try:
            return parse(cell)
        except ValueError as error:
            reason = "it is not valid Unicode text. Save it as UTF-8" if isinstance(error, UnicodeError) else error
            raise UserError(f"{self.sheet.locate_row(index)}, column {name}: {reason}.") from error

    def _parse_features(self, names: list[str], parse: CellParser, index: int) -> Any:
        """Concatenate the columns `names` of one row into a vector."""
        parts = [self._parse_cell(name, parse, index) for name in names]
        if len(parts) == 1 or all(part is None for part in parts):
            return parts[0]
        for name, part in zip(names, parts, strict=True):
            if not isinstance(part, np.ndarray):
                raise UserError(
                    f"{self.sheet.locate_row(index)} has no numbers in the column {name}. Fill it in, or empty all of "
                    f"{listed(names, 3)} to mark the modality as missing."
                )
        return np.concatenate([part.ravel() for part in parts])
