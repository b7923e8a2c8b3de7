"""CIFAR-10 and CIFAR-100, in their Python or binary version or as Parquet."""

import pickle
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mmcl_bench.data.names import tidy
from mmcl_bench.data.readers import parquet
from mmcl_bench.data.readers.layout import find_files, report_parse_errors, require_files
from mmcl_bench.data.readers.text_files import read_text_file
from mmcl_bench.data.records import Array, Records
from mmcl_bench.errors import UserError

_BATCHES = {
    (10, "train"): [f"data_batch_{k}" for k in range(1, 6)],
    (10, "test"): ["test_batch"],
    (100, "train"): ["train"],
    (100, "test"): ["test"],
}
_PIXELS = 3 * 32 * 32


def read(split: str, path: Path, classes: Literal[10, 100]) -> Records:
    if parquet.split_files(path, split):
        records = parquet.read(split, path, "label" if classes == 10 else "fine_label")
        # The Hub's copy of CIFAR-100 misspells one class.
        names = records.class_names and ["crab" if name == "cra" else name for name in records.class_names]
        return Records(records.inputs, records.labels, names)
    batches = _BATCHES[classes, split]
    if find_files(path, f"{batches[0]}.bin"):
        parts = [_read_binary(require_files(path, f"{name}.bin")[0], classes) for name in batches]
        names = _read_class_names(
            require_files(path, "batches.meta.txt" if classes == 10 else "fine_label_names.txt")[0]
        )
    else:
        prefix = "" if classes == 10 else "fine_"
        parts = [_unpickle(require_files(path, name)[0], "data", f"{prefix}labels") for name in batches]
        [names] = _unpickle(require_files(path, "batches.meta" if classes == 10 else "meta")[0], f"{prefix}label_names")
    pixels, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Records({"image": pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)}, labels, names)


def _read_class_names(path: Path) -> list[str]:
    """Return the name in each line. A line's position is its label, so any other line would shift the names."""
    names = [name for line in read_text_file(path).text.split("\n") if (name := tidy(line))]
    if invalid := [name for name in names if not name.isidentifier()]:
        raise UserError(f"{path} has {invalid[0][:60]!r} where a class name is expected. Download it again.")
    return names


def _read_binary(path: Path, classes: int) -> list[Array]:
    label_bytes = 1 if classes == 10 else 2  # CIFAR-100 has the coarse label first
    with report_parse_errors(path):
        rows = np.fromfile(path, np.uint8).reshape(-1, label_bytes + _PIXELS)
    return [rows[:, label_bytes:], rows[:, label_bytes - 1]]


class _ArraysOnly(pickle.Unpickler):
    """The Python version is pickled. Allowing only arrays keeps a tampered copy from running code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in {
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("numpy.core.multiarray", "_reconstruct"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("_codecs", "encode"),
        }:
            raise UserError(f"A CIFAR file asks for {module}.{name}, which real ones do not. Download it again.")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _unpickle(path: Path, *keys: str) -> list[Any]:
    with report_parse_errors(path), path.open("rb") as file:
        content = _ArraysOnly(file, encoding="latin1").load()
        return [content[key] for key in keys]
