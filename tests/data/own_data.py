"""Writing generated files as users keep them, and reading them back."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from mmcl_bench.config.compose import compose
from mmcl_bench.data.load import load_datasets
from mmcl_bench.errors import UserError


def load(*overrides):
    return load_datasets(compose(overrides))[0]


def refusal(*overrides):
    with pytest.raises(UserError) as raised:
        load(*overrides)
    return str(raised.value)


def made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def write(path, content):
    made(path).write_bytes(content.encode() if isinstance(content, str) else content)


def picture(path, shade=0):
    Image.fromarray(np.full((8, 8), shade, np.uint8)).save(made(path), "png")


def tone(path, hertz=440, rate=8000, seconds=0.5, channels=1):
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)
    soundfile.write(made(path), np.tile(wave[:, None], channels), rate)


def items(table, modality):
    column = table.columns[modality]
    return [None if index < 0 else column.values[index].tolist() for index in column.index]


def texts(table):
    column = table.columns["text"]
    return [None if index < 0 else str(column.values[index]) for index in column.index]


def shades(table):
    return [item and item[0][0][0] for item in items(table, "image")]


def labels(table):
    return [table.class_names[label] for label in table.labels]
