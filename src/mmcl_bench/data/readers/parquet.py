"""Data sets as the Hugging Face Hub stores them."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from mmcl_bench.data.readers.layout import find_files, report_parse_errors
from mmcl_bench.data.records import Records
from mmcl_bench.errors import UserError

_SPLIT_NAMES = {"train": ["train"], "test": ["test", "valid", "validation", "val"]}
_BATCH_ROWS, _BUFFER_BYTES = 128, 2**20


def of_split(paths: list[Path], split: str) -> list[Path]:
    """The shards of a split, named for it or in a folder named for it. Validation stands in for a missing test."""
    for name in _SPLIT_NAMES[split]:
        if shards := [p for p in paths if p.parent.name == name or name in re.split(r"[-_.]", p.stem)]:
            return shards
    return []


def split_files(folder: Path, split: str) -> list[Path]:
    return of_split(find_files(folder, "*.parquet"), split)


def read(split: str, path: Path, label: str = "label") -> Records:
    shards = Shards.of(path, split)
    domains = None
    if "domain" in shards.columns:
        names = shards.class_names("domain")
        domains = [names[domain] if names else domain for domain in shards.values("domain")]
    return Records(
        {"image": shards.lazy("img" if "img" in shards.columns else "image")},
        shards.values(label),
        shards.class_names(label),
        domains,
        has_test=bool(split_files(path, "test")),
    )


class Shards:
    """One split's files."""

    @staticmethod
    def of(folder: Path, split: str) -> "Shards":
        if not (paths := split_files(folder, split)):
            raise UserError(f"{folder} has no {split}*.parquet. Point dataset.path at the folder with the data set.")
        return Shards(paths)

    def __init__(self, paths: list[Path]) -> None:
        import pyarrow.parquet as pq

        self.paths = paths
        if (total := re.search(r"-of-(\d+)", self.paths[0].name)) and int(total[1]) != len(self.paths):
            raise UserError(
                f"Found {len(self.paths)} of {int(total[1])} shards beside {self.paths[0]}. Download the rest."
            )
        with report_parse_errors(self.paths[0]):
            schema = pq.read_schema(self.paths[0])
            self._features = (
                json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
            )
        self.columns: list[str] = schema.names
        self.groups: list[
            tuple[Path, int, int]
        ] = []  # each row group's file, its number there, and its first row there
        self.row_counts: list[int] = []  # of each shard
        sizes: list[int] = []
        for shard in paths:
            with report_parse_errors(shard):
                metadata = pq.read_metadata(shard)
            own = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
            self.groups += [(shard, group, first) for group, first in enumerate([0, *accumulate(own)][:-1])]
            self.row_counts.append(metadata.num_rows)
            sizes += own
        self.starts = [0, *accumulate(sizes)]

    def lazy(self, column: str) -> "LazyColumn":
        if column not in self.columns:
            raise UserError(f"{self.paths[0]} needs a column named {column}; it has: {', '.join(self.columns)}.")
        return LazyColumn(self, column)

    def values(self, column: str) -> list[Any]:
        values = list(cells := self.lazy(column))
        if None in values:
            raise UserError(f"{cells.place(values.index(None))} has no {column}. Fill it in or remove the row.")
        return values

    def class_names(self, column: str) -> list[str] | None:
        feature = self._features.get(column)
        return feature.get("names") if isinstance(feature, dict) else None


class LazyColumn(Sequence[Any]):
    """A column read a few rows at a time, so that a data set may be larger than memory. Reading forwards is quick."""

    def __init__(self, shards: Shards, name: str) -> None:
        self.name, self.groups, self.starts = name, shards.groups, shards.starts
        self._first, self._cells = 0, list[Any]()
        self._batches: Iterator[list[Any]] = iter(())
        self._group = -1

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, row: Any) -> Any:
        if row >= len(self):
            raise IndexError(row)
        group = bisect_right(self.starts, row) - 1
        if group != self._group or row < self._first:
            self._group, self._first, self._cells, self._batches = group, self.starts[group], [], self._read(group)
        while row >= self._first + len(self._cells):
            self._first, self._cells = self._first + len(self._cells), next(self._batches)
        cell = self._cells[row - self._first]
        return cell["bytes"] or cell.get("path") if isinstance(cell, dict) and "bytes" in cell else cell

    def place(self, row: int) -> str:
        group = bisect_right(self.starts, row) - 1
        shard, _, first = self.groups[group]
        return f"{shard}, row {first + row - self.starts[group] + 1}"

    def _read(self, group: int) -> Iterator[list[Any]]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        shard, number, _ = self.groups[group]
        with report_parse_errors(shard), pq.ParquetFile(shard, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(_BATCH_ROWS, [number], [self.name], use_threads=False):
                cells = batch[self.name]
                vectors = pa.types.is_floating(getattr(cells.type, "value_type", pa.null()))
                yield list(cells.to_numpy(zero_copy_only=False)) if vectors else cells.to_pylist()
