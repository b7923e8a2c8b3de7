"""Generated data sets in each format that has a reader. Each writer returns the overrides that read its files."""

import gzip
import pickle
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import soundfile
from PIL import Image

CLASSES = 10
_random = np.random.default_rng(0)


def _pixels(*shape: int) -> np.ndarray:
    return _random.integers(256, size=shape, dtype=np.uint8)


def _jpeg(width: int, height: int) -> bytes:
    content = BytesIO()
    Image.fromarray(_pixels(6, 8, 3)).resize((width, height)).save(content, "JPEG")
    return content.getvalue()


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _sentences(count: int) -> list[str]:
    return [" ".join(f"word{word}" for word in words) for words in _random.integers(5000, size=(count, 14))]


def image_folder(folder: Path, count: int) -> list[str]:
    for number in range(count):
        _write(folder / f"class{number % CLASSES}" / f"{number}.jpg", _jpeg(200, 150))
    return ["dataset=folder", f"dataset.path={folder}"]


def audio_folder(folder: Path, count: int) -> list[str]:
    for number in range(count):
        content = BytesIO()
        soundfile.write(content, _random.uniform(-1, 1, 11025), 22050, format="WAV")
        _write(folder / f"class{number % CLASSES}" / f"{number}.wav", content.getvalue())
    return ["dataset=folder", f"dataset.path={folder}", "dataset.audio_seconds=0.5"]


def text_table(suffix: str, folder: Path, count: int) -> list[str]:
    table = pa.table({"text": _sentences(count), "label": [f"class{number % CLASSES}" for number in range(count)]})
    path = folder / f"table.{suffix}"
    if suffix == "jsonl":
        path.write_text(
            "".join(f'{{"text": "{row["text"]}", "label": "{row["label"]}"}}\n' for row in table.to_pylist())
        )
    else:
        {"csv": pyarrow.csv.write_csv, "parquet": pyarrow.parquet.write_table}[suffix](table, path)
    return ["dataset=table", f"dataset.path={path}"]


def feature_table(folder: Path, count: int) -> list[str]:
    features = _random.normal(size=(count, 96)).astype(np.float32).tolist()
    pyarrow.parquet.write_table(
        pa.table({"features": features, "label": np.arange(count) % CLASSES}), folder / "t.parquet"
    )
    return ["dataset=table", f"dataset.path={folder / 't.parquet'}"]


def image_parquet(folder: Path, count: int) -> list[str]:
    for split, size in (("train", count), ("test", count // 5)):
        images = [{"bytes": _jpeg(48, 48), "path": None} for _ in range(size)]
        table = pa.table({"image": images, "label": np.arange(size) % CLASSES})
        pyarrow.parquet.write_table(table, folder / f"{split}.parquet")
    return ["dataset=table", f"dataset.path={folder}"]


def idx(folder: Path, count: int) -> list[str]:
    for split, size in (("train", count), ("t10k", count // 5)):
        columns = {"images-idx3": _pixels(size, 28, 28), "labels-idx1": (np.arange(size) % CLASSES).astype(np.uint8)}
        for name, values in columns.items():
            header = np.array([0x800 + values.ndim, *values.shape], ">u4").tobytes()
            _write(folder / f"{split}-{name}-ubyte.gz", gzip.compress(header + values.tobytes(), 1))
    return ["dataset=mnist", f"dataset.path={folder}"]


def cifar(folder: Path, count: int) -> list[str]:
    for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"):
        content = {"data": _pixels(count // 5, 3072), "labels": [row % CLASSES for row in range(count // 5)]}
        _write(folder / name, pickle.dumps(content))
    _write(folder / "batches.meta", pickle.dumps({"label_names": [f"class{label}" for label in range(CLASSES)]}))
    return ["dataset=cifar10", f"dataset.path={folder}"]


WRITERS: dict[str, tuple[Callable[[Path, int], list[str]], int]] = {  # with the usual number of samples
    "folder of JPEG": (image_folder, 2_000),
    "folder of WAV": (audio_folder, 1_000),
    "CSV of text": (partial(text_table, "csv"), 20_000),
    "JSON Lines of text": (partial(text_table, "jsonl"), 20_000),
    "Parquet of text": (partial(text_table, "parquet"), 20_000),
    "Parquet of features": (feature_table, 20_000),
    "Parquet of images": (image_parquet, 4_000),
    "IDX": (idx, 20_000),
    "CIFAR batches": (cifar, 5_000),
}
