"""Labelled images, as Parquet or in folders: CLASS/file or DOMAIN/CLASS/file, perhaps under train/ and test/."""

from pathlib import Path

from mmcl_bench.data.readers import parquet
from mmcl_bench.data.readers.layout import IMAGE, require_files
from mmcl_bench.data.records import Records


def read(split: str, path: Path, label: str = "label", domains: bool = False, skip: list[str] | None = None) -> Records:
    if parquet.split_files(path, "train"):
        return parquet.read(split, path, label)
    has_test = (path / "train").is_dir() and (path / "test").is_dir()
    files = require_files(path / split if has_test else path, "*/" * (1 + domains) + IMAGE)
    files = [file for file in files if file.parent.name not in (skip or ())]
    places = [file.parents[1].name for file in files] if domains else None
    return Records({"image": files}, [file.parent.name for file in files], domains=places, has_test=has_test)
