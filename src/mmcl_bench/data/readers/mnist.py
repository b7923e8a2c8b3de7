"""MNIST and Fashion-MNIST, as IDX files (gzipped or not) or Parquet."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmcl_bench.data.readers import parquet
from mmcl_bench.data.readers.layout import report_parse_errors, require_files
from mmcl_bench.data.records import Array, Records


def read(split: str, path: Path, class_names: list[str]) -> Records:
    if parquet.split_files(path, split):
        return replace(parquet.read(split, path), class_names=class_names)
    prefix = "train" if split == "train" else "t10k"
    images, labels = (_read_idx(path, f"{prefix}-{name}?-ubyte*") for name in ("images?idx", "labels?idx"))
    return Records({"image": images}, labels, class_names)


def _read_idx(folder: Path, pattern: str) -> Array:
    path = next(iter(filter(Path.is_file, require_files(folder, pattern))), folder)
    with report_parse_errors(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:3] != b"\x00\x00\x08":
            raise ValueError("not an IDX file of bytes")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
