"""JSON and JSON Lines files, including every `orient` of pandas that names the columns."""

import json
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from mmcl_bench.data.names import in_natural_order, listed, split_called
from mmcl_bench.data.readers.layout import report_parse_errors
from mmcl_bench.data.readers.sheets import Sheet, find_duplicate_names, normalize_column_name
from mmcl_bench.data.readers.text_files import TextFile
from mmcl_bench.errors import UserError

_LocatedRow = tuple[str, Any]  # such as ("line 3", {"text": ...})

_COMMENT_LINE = re.compile(r"\n[ \t]*(?://|#).*")
_TRAILING_COMMA = re.compile(r",(?=\s*[\]}])")
_STRING_OR_TRAILING_COMMA = re.compile(rf'("(?:[^"\\\n]++|\\.)*+")|{_TRAILING_COMMA.pattern}')
_VALUE_SEPARATOR = re.compile(r"[\s,\ufeff]*")  # concatenated files keep their byte-order marks


def parse_json_values(
    file: TextFile, object_pairs_hook: Callable[[list[tuple[str, Any]]], Any] | None = None
) -> list[tuple[int, Any]]:
    """Return each top-level value of `file` with its line number. Comment lines and trailing commas are ignored."""
    text = _COMMENT_LINE.sub("\n", f"\n{file.text}")  # the added line feed makes line numbers 1-based
    if _TRAILING_COMMA.search(text):
        text = _STRING_OR_TRAILING_COMMA.sub(r"\1", text)
    decoder, values = json.JSONDecoder(object_pairs_hook=object_pairs_hook), []
    line_number = start = end = 0
    with report_parse_errors(file.path):
        while (separator := _VALUE_SEPARATOR.match(text, end)) and separator.end() < len(text):
            line_number += text.count("\n", start, separator.end())
            start = separator.end()
            try:
                value, end = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                context = f", in the value that starts in line {line_number}" if error.lineno - 1 > line_number else ""
                raise UserError(
                    f"{file.path}, line {error.lineno - 1} is not valid JSON ({error.msg}, column {error.colno})"
                    f"{context}. Correct it, or export the file again."
                ) from error
            values.append((line_number, value))
    return values


def parse_json_table(file: TextFile, expected_names: Collection[str]) -> Sheet:
    """Parse one object for each line, or one document. `expected_names` tell its columns from its rows."""
    path, duplicate_names = file.path, set[str]()

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            duplicate_names.update(find_duplicate_names(key for key, _ in pairs))
        return result

    values = parse_json_values(file, build_object)
    if len(values) == 1 and not _is_row(values[0][1], expected_names):
        located_rows = _extract_rows(values[0][1], expected_names, path)
    else:
        located_rows = [(f"line {line_number}", value) for line_number, value in values]
    rows = []
    for location, row in located_rows:
        if not isinstance(row, dict):
            raise UserError(
                f'{path}, {location} is not an object. Write each row as {{"text": "...", "label": "..."}}.'
            )
        rows.append({normalize_column_name(name): cell for name, cell in row.items()})
        if len(rows[-1]) < len(row):
            duplicate_names.update(find_duplicate_names(row))
    locations = [location for location, _ in located_rows]
    names = dict.fromkeys(name for row in rows for name in row)
    return Sheet(
        path,
        {name: [row.get(name) for row in rows] for name in names},
        len(rows),
        lambda row: f"{path}, {locations[row]}",
        duplicate_names,
    )


def _is_row(value: Any, expected_names: Collection[str]) -> bool:
    """Return whether `value` is a single row: an object with a scalar in an expected column, and no list of rows."""
    if not isinstance(value, dict):
        return not isinstance(value, list)
    cells = [cell for name, cell in value.items() if normalize_column_name(name) in expected_names]
    return not _find_row_lists(value, expected_names) and any(not isinstance(cell, dict | list) for cell in cells)


def _has_expected_key(value: Any, expected_names: Collection[str]) -> bool:
    return isinstance(value, dict) and any(normalize_column_name(key) in expected_names for key in value)


def _find_row_lists(document: dict[str, Any], expected_names: Collection[str]) -> dict[str, list[Any]]:
    return {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and _has_expected_key(value[0], expected_names)
        if normalize_column_name(key) not in expected_names
    }


def _number_items(rows: list[Any], prefix: str = "") -> list[_LocatedRow]:
    return [(f"{prefix}item {number}", row) for number, row in enumerate(rows, 1)]


def _extract_rows(document: Any, expected_names: Collection[str], path: Path) -> list[_LocatedRow]:
    """Return the rows of a file that is one JSON document."""
    if isinstance(document, list):
        return _number_items(document)
    if row_lists := _find_row_lists(document, expected_names):  # {"data": [...]}, or {"train": [...], "test": [...]}
        if len(row_lists) == 1:
            return _number_items(next(iter(row_lists.values())))
        if not all(map(split_called, row_lists)):
            raise UserError(
                f"{path} has several lists of rows: {listed(row_lists)}. Keep one, or name them for splits."
            )
        return [
            (location, {"split": key} | row if isinstance(row, dict) else row)
            for key, rows in row_lists.items()
            for location, row in _number_items(rows, f"{key} ")
        ]
    if {"columns", "data"} <= document.keys():  # orient="split"
        with report_parse_errors(path):
            names = [str(name) for name in document["columns"]]
            return _number_items([dict(zip(names, row, strict=True)) for row in document["data"]])
    containers = {name: value for name, value in document.items() if isinstance(value, dict | list)}
    if not containers:
        return [("line 1", document)]
    document, values = containers, containers.values()  # scalars beside them are metadata
    if not _has_expected_key(document, expected_names) and any(_has_expected_key(v, expected_names) for v in values):
        return [(f"key {key!r}", row) for key, row in _sort_by_index(document)]  # orient="index"
    if len({len(value) for value in values if isinstance(value, list)}) > 1:
        lengths = listed(f"{name} has {len(cells):,}" for name, cells in document.items())
        raise UserError(f"The columns of {path} differ in length: {lengths}. Give each column a value for every row.")
    rows: dict[Any, dict[str, Any]] = {}
    for name, cells in document.items():  # orient="columns", or an object of lists
        for index, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
            rows.setdefault(str(index), {})[name] = cell
    return [(f"index {index}", row) for index, row in _sort_by_index(rows)]


def _sort_by_index(rows: dict[str, Any]) -> list[tuple[str, Any]]:
    """JSON objects are unordered, so the row order must not depend on the order of the keys."""
    return [(index, rows[index]) for index in in_natural_order(rows)]
