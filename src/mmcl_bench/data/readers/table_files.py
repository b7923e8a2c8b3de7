"""Assigning the table files of a directory, or of a Hub repository, to splits."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from mmcl_bench.data.names import listed, split_called, split_within
from mmcl_bench.data.readers.layout import find_files
from mmcl_bench.data.readers.text_files import strip_compression_suffix
from mmcl_bench.errors import UserError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *JSON_SUFFIXES, *WORKBOOK_SUFFIXES)
_PLAIN_TEXT_SUFFIXES = (".txt", ".tab")  # in a directory, tables only if they are named for a split
_FORMATS = "CSV, TSV, JSON, JSON Lines, Excel or Parquet"
_MAX_DEPTH = 6
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Names that only a sharding writer produces: Hugging Face, Spark, Dask and Arrow.
_SHARD_NAME = re.compile(r"\d+-of-\d+|(?<![a-z])(part|shard|chunk|batch)[-_. ]?\d|[0-9a-f]{32}|(?<![\dv])0\d\d")
_NUMBERED_NAME = re.compile(r"(.*?)[-_. ]?(\d+)")


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix that names the format: `.csv` for `train.CSV.gz`."""
    return strip_compression_suffix(path).suffix.lower()


def get_partitions(path: Path) -> dict[str, str]:
    """Return the Hive partition values in a relative path: {"label": "cat"} for `label=cat/part-0.parquet`."""
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {key: "" if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def find_tables(path: Path, join: bool = False) -> tuple[dict[str, list[Path]], list[str]]:
    """Find the table files at `path`.

    Args:
        path: A table file, or a directory that contains tables.
        join: Whether to concatenate all tables of a split, whatever their names.

    Returns:
        The files of each split, and notes on which files are joined or unused.
    """
    if not path.is_dir():
        if get_format_suffix(path) not in (*TABLE_SUFFIXES, *_PLAIN_TEXT_SUFFIXES, ""):
            raise UserError(f"{path} is not in a supported table format. Save or unpack it as {_FORMATS}.")
        return {"train": [path]}, []
    selected: tuple[list[Path], dict[str, list[Path]]] | None = None
    for level in range(_MAX_DEPTH):
        files = [file.relative_to(path) for file in find_files(path, "*/" * level + "*.*", depth=1) if file.is_file()]
        tables = [file for file in files if get_format_suffix(file) in TABLE_SUFFIXES]
        if by_split := tables_by_split(files, path, "Set dataset.path to one file.", join):
            first = next(iter(by_split.values()))[0]
            # JSON that names no split is often only the description of a data set that lies deeper.
            if len(by_split) > 1 or get_format_suffix(first) != ".json" or split_within(first.name):
                selected = tables, by_split
                break
            selected = selected or (tables, by_split)
    if selected is None:
        raise UserError(
            f"{path} contains no table in {_FORMATS}. Set dataset.path to the file; for files in class directories, "
            "use dataset=folder."
        )
    tables, by_split = selected
    notes = [
        f"Joined {len(shards):,} files for the {split} split: {listed(map(str, shards), 3)}."
        for split, shards in by_split.items()
        if len(shards) > 1
    ]
    if unused := sorted(set(tables).difference(*by_split.values())):
        notes.append(f"Tables not used: {listed(map(str, unused), 4)}.")
    return {split: [path / file for file in shards] for split, shards in by_split.items()}, notes


def tables_by_split(paths: Iterable[Path], where: object, advice: str, join: bool = False) -> dict[str, list[Path]]:
    """Group table files by the split that their paths name. If none names a split, all are for training.

    Args:
        paths: Relative paths of files. Those that are not tables are ignored.
        where: The directory or repository, for error messages.
        advice: How to select one of several tables, for error messages.
        join: Whether to accept several tables for a split that are not named as shards.
    """
    paths = sorted(paths)
    tables = [path for path in paths if get_format_suffix(path) in TABLE_SUFFIXES] or [
        path for path in paths if get_format_suffix(path) in _PLAIN_TEXT_SUFFIXES and split_called(_get_stem(path))
    ]
    split_keys = _find_split_partition_keys(tables)
    by_split: dict[str, list[Path]] = {}
    for path in tables:
        partition_values = [value for key, value in get_partitions(path).items() if key in split_keys]
        names = [*partition_values, _get_stem(path), strip_partitions(path).name]
        if split := next(filter(None, map(split_within, names)), None):
            by_split.setdefault(split, []).append(path)
    if not by_split and tables:
        by_split["train"] = [path for path in tables if get_format_suffix(path) != ".json"] or tables
    for split, candidates in by_split.items():
        is_one_format = len({get_format_suffix(path) == ".parquet" for path in candidates}) == 1
        if len(candidates) == 1 or (join and is_one_format) or _are_shards(candidates):
            continue
        by_split[split] = [path for path in candidates if split_called(_get_stem(path))]
        if len(by_split[split]) != 1:
            join_advice = " If they are parts of one table, set dataset.join_tables=true." if is_one_format else ""
            raise UserError(
                f"{where} has several tables for {split}, which may be versions of the same rows: "
                f"{listed(map(str, candidates), 4)}. {advice}{join_advice}"
            )
    return by_split


def _get_stem(path: Path) -> str:
    return strip_compression_suffix(path).stem


def strip_partitions(path: Path) -> Path:
    """Return the parent of `path` without its Hive partition directories."""
    return Path(*(part for part in path.parent.parts if "=" not in part))


def _find_split_partition_keys(paths: list[Path]) -> set[str]:
    """Return the partition keys whose values are all split names. `label=train` beside `label=car` is a class."""
    values = defaultdict(set)
    for path in paths:
        for key, value in get_partitions(path).items():
            values[key].add(value)
    return {key for key in values if all(map(split_called, values[key]))}


def _are_shards(paths: list[Path]) -> bool:
    """Return whether `paths` are parts of one table, unlike `data_v1.csv` and `data_v2.csv`."""
    if len({(strip_partitions(path), get_format_suffix(path)) for path in paths}) > 1:
        return False
    if all(map(get_partitions, paths)):
        return True
    stems = [_get_stem(path).lower() for path in paths]
    if all(map(_SHARD_NAME.search, stems)):
        return len({re.split(r"[0-9a-f]{32}|(?<![\dv])\d", stem)[0] for stem in stems}) == 1
    matches = [match for stem in stems if (match := _NUMBERED_NAME.fullmatch(stem))]
    prefixes, numbers = {match[1] for match in matches}, sorted(int(match[2]) for match in matches)
    is_consecutive = numbers in (list(range(len(paths))), list(range(1, len(paths) + 1)))
    return (
        is_consecutive and len(prefixes) == 1 and all(name in ("", "data") or split_called(name) for name in prefixes)
    )
