"""Reading table files of any supported format as one Sheet."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from mmcl_bench.data.readers import cells
from mmcl_bench.data.readers.delimited import parse_delimited
from mmcl_bench.data.readers.json_tables import parse_json_table
from mmcl_bench.data.readers.parquet import Shards
from mmcl_bench.data.readers.sheets import Sheet, concatenate_sheets, find_duplicate_names, normalize_column_name
from mmcl_bench.data.readers.table_files import (
    JSON_SUFFIXES,
    WORKBOOK_SUFFIXES,
    get_format_suffix,
    get_partitions,
    strip_partitions,
)
from mmcl_bench.data.readers.text_files import read_text_file
from mmcl_bench.data.readers.workbooks import read_workbook
from mmcl_bench.errors import UserError


def read_sheet(
    paths: list[Path],
    expected_names: Collection[str],
    encoding: str | None = None,
    sheet_name: str | None = None,
    root: Path | None = None,
) -> Sheet:
    """Read the shards of one table.

    Args:
        paths: The shards, in row order.
        expected_names: Normalized column names, by which the header is found.
        encoding: The encoding of text files, or None for the default.
        sheet_name: The worksheet of workbooks, or None to select it by `expected_names`.
        root: Hive-style directories (`label=cat/`) between it and a shard become columns.

    Returns:
        The rows of all shards. There is at least one.
    """
    partitions = [get_partitions(path.relative_to(root)) if root else {} for path in paths]
    if get_format_suffix(paths[0]) == ".parquet":
        sheet = _read_parquet(paths, partitions)
    else:
        shards, encoding_notes = [], dict[str, str]()
        for path, partition in zip(paths, partitions, strict=True):
            if get_format_suffix(path) in WORKBOOK_SUFFIXES:
                shard = read_workbook(path, expected_names, sheet_name)
            else:
                file = read_text_file(path, encoding)
                encoding_notes.setdefault(file.encoding, file.encoding_note)
                parse = parse_json_table if get_format_suffix(path) in JSON_SUFFIXES else parse_delimited
                shard = parse(file, expected_names)
            for name, value in partition.items():
                shard = shard.add_constant_column(normalize_column_name(name), value)
            shards.append(shard)
        sheet = concatenate_sheets(shards)
        sheet = replace(sheet, notes=[*encoding_notes.values(), *sheet.notes])
    if not sheet.row_count:
        raise UserError(f"{sheet.path} has no rows. A table needs a header and a row for each sample.")
    if root and partitions[0]:  # the table is the directory of partitions, so relative paths start beside that
        return replace(sheet, path=root / strip_partitions(paths[0].relative_to(root)))
    return sheet


def read_required_columns(path: Path, names: list[str], encoding: str | None) -> tuple[list[list[str]], list[str]]:
    """Return the text of the columns `names`, and the notes on the file. An empty cell is an error."""
    sheet = read_sheet([path], names, encoding)
    columns = [[cells.parse_text(cell) or "" for cell in sheet.get_column(name)] for name in names]
    for name, column in zip(names, columns, strict=True):
        if "" in column:
            raise UserError(f"{sheet.locate_row(column.index(''))} has no {name}. Fill it in or remove the row.")
    return columns, sheet.notes


def _read_parquet(paths: list[Path], partitions: list[dict[str, str]]) -> Sheet:
    shards = Shards(paths)
    lazy_columns = {normalize_column_name(name): shards.lazy(name) for name in shards.columns}
    columns: dict[str, Sequence[object]] = dict(lazy_columns)
    for name in dict.fromkeys(name for partition in partitions for name in partition):
        values = [row.get(name) for row, count in zip(partitions, shards.row_counts, strict=True) for _ in range(count)]
        columns.setdefault(normalize_column_name(name), values)
    class_names = {normalize_column_name(name): names for name in shards.columns if (names := shards.class_names(name))}
    first = next(iter(lazy_columns.values()))
    return Sheet(paths[0], columns, len(first), first.place, find_duplicate_names(shards.columns), class_names)
