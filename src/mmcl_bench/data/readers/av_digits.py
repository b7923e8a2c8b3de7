"""MNIST images paired by label with Free Spoken Digit Dataset recordings. The speaker is the domain."""

import re
from pathlib import Path

import numpy as np
from pydantic import PositiveInt

from mmcl_bench.data.readers import mnist
from mmcl_bench.data.readers.layout import require_files
from mmcl_bench.data.records import Records
from mmcl_bench.errors import UserError

_DIGITS = [str(digit) for digit in range(10)]
_TEST_TAKES = 5


def read(split: str, images: Path, recordings: Path, images_per_recording: PositiveInt) -> Records:
    pictures = mnist.read(split, images, _DIGITS)
    files, digits, speakers = [], [], []
    for file in require_files(recordings, "*_*_*.[wW][aA][vV]"):
        if not (name := re.fullmatch(r"(\d)_(.+)_(\d+)", file.stem)):
            raise UserError(f"{file} is not named DIGIT_SPEAKER_TAKE.wav. Rename or remove it.")
        if (int(name[3]) < _TEST_TAKES) == (split == "test"):
            files += [file] * images_per_recording
            digits += [int(name[1])] * images_per_recording
            speakers += [name[2]] * images_per_recording

    random = np.random.default_rng(0)  # part of the data set, so the same for every run
    labels, paired = np.array(digits), np.zeros(len(digits), int)
    for digit in np.unique(labels):
        pool, needed = np.flatnonzero(np.asarray(pictures.labels) == digit), np.sum(labels == digit)
        if needed > len(pool):
            raise UserError(
                f"MNIST has {len(pool)} {split} images of {digit}, not {needed}. Lower dataset.images_per_recording."
            )
        paired[labels == digit] = random.permutation(pool)[:needed]
    pixels = list(pictures.inputs["image"])
    return Records({"image": [pixels[row] for row in paired], "audio": files}, labels, _DIGITS, speakers)
