"""BANKING77, as its original CSV files or as Parquet."""

from pathlib import Path

from mmcl_bench.data.readers.labels import unify_spellings
from mmcl_bench.data.readers.layout import require_files
from mmcl_bench.data.readers.parquet import Shards, split_files
from mmcl_bench.data.readers.table_formats import read_required_columns
from mmcl_bench.data.records import Records


def read(split: str, path: Path, encoding: str | None = None) -> Records:
    if split_files(path, split):
        shards = Shards.of(path, split)
        return Records({"text": shards.values("text")}, shards.values("label_text"))
    table = require_files(path, f"{split}.csv")[0]
    (texts, categories), notes = read_required_columns(table, ["text", "category"], encoding)
    categories, changes = unify_spellings(categories, lambda: categories)
    return Records({"text": texts}, categories, notes=notes + changes)
