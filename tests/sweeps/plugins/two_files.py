"""A data set with a file for each split."""

import signal
from pathlib import Path

import numpy as np

from mmcl_bench.api import Records


def write(folder):
    folder.mkdir()
    generator = np.random.default_rng(0)
    labels = np.arange(200) % 4
    for split in ("train", "test"):
        images = generator.integers(0, 60, (200, 8, 8), dtype=np.uint8)
        images[np.arange(200), labels] = 255
        np.savez(folder / f"{split}.npz", images=images, labels=labels)


def read(split: str, path: Path, interrupt: bool) -> Records:
    if interrupt:
        signal.raise_signal(signal.SIGTERM)
    with np.load(path / f"{split}.npz") as file:
        return Records({"image": file["images"]}, file["labels"], list("abcd"))
