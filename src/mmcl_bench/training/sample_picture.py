"""A picture of a few training samples of each task, as they are after decoding."""

import textwrap
import warnings
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmcl_bench.data.records import NO_CLASS, Array
from mmcl_bench.data.table import Table
from mmcl_bench.scenarios.stream import Stream

_SAMPLES = 6
_CELL_INCHES, _DPI, _MOST_PIXELS = 1.7, 90, 30_000
_IMAGE_SIDE, _LINE_HEIGHT = 0.9, 0.075  # in cells' widths
_CURVE_HEIGHT, _TITLE_HEIGHT, _CAPTION_HEIGHT = 0.35, 0.2, 0.25
_CURVE_POINTS = 400


def draw_samples(stream: Stream, path: Path, seed: int) -> None:
    """A row for each task. One set of axes holds it all, since hundreds of them would be slow."""
    figure = Figure()
    axes, top = figure.add_axes((0, 0, 1, 1)), 0.0
    for number, (task, part) in enumerate(zip(stream.outline.tasks, stream.train, strict=True)):
        _write(axes, 0, top + 0.05, f"Task {number + 1}: {task.name}", 100, 1, size=10, weight="bold")
        samples = part.table.select(_varied(part.table, np.random.default_rng([seed, number]).permutation(part.rows)))
        top += _TITLE_HEIGHT
        for modality in task.modalities:
            column, lines = samples.columns[modality], 1
            for left, index in enumerate(column.index.tolist()):
                if index < 0 or modality == "text":
                    text = f"(no {modality})" if index < 0 else str(column.values[index])
                    lines = max(lines, _write(axes, left, top, text, 26, 5))
                elif modality == "image":
                    pixels = torch.tensor(column.values[[index]])
                    pixels = stream.shift(pixels, torch.tensor([number])) if stream.shift else pixels
                    colours = pixels[0].expand(3, -1, -1).permute(1, 2, 0).numpy()
                    axes.imshow(colours, extent=(left, left + _IMAGE_SIDE, top + _IMAGE_SIDE, top), aspect="auto")
                else:
                    _curve(axes, left, top, column.values[index])
            top += {"image": _IMAGE_SIDE, "text": lines * _LINE_HEIGHT}.get(modality, _CURVE_HEIGHT) + 0.03
        for left in range(len(samples)):
            _write(axes, left, top, _target(samples, left, stream.outline.class_names), 26, 2, weight="bold")
        top += _CAPTION_HEIGHT
    axes.set(xlim=(-0.05, _SAMPLES), ylim=(top, 0))
    axes.set_axis_off()
    figure.set_size_inches((_SAMPLES + 0.05) * _CELL_INCHES, top * _CELL_INCHES)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # scripts that the font lacks
        figure.savefig(path, dpi=min(_DPI, _MOST_PIXELS / (top * _CELL_INCHES)))


def _varied(table: Table, rows: Array) -> Array:
    """The first rows, but one of each class before a second of any."""
    first = rows[np.sort(np.unique(table.labels[rows], return_index=True)[1])]
    return np.concatenate([first, rows[~np.isin(rows, first)]])[:_SAMPLES]


def _target(samples: Table, row: int, class_names: list[str]) -> str:
    if samples.answers:
        return str(samples.answers.values[samples.answers.index[row, 0]])
    return "" if samples.labels[row] == NO_CLASS else class_names[samples.labels[row]]


def _curve(axes: Axes, left: int, top: float, item: Array) -> None:
    """A waveform or a vector of features, as the range of each stretch of it."""
    values = item.ravel().astype(float)
    starts = np.unique(np.linspace(0, len(values), _CURVE_POINTS, endpoint=False).astype(int))
    scale = -_CURVE_HEIGHT / 2 / (np.abs(values).max() or 1)
    low, high = (top + _CURVE_HEIGHT / 2 + scale * bound.reduceat(values, starts) for bound in (np.minimum, np.maximum))
    axes.fill_between(np.linspace(left, left + 0.9, len(starts)), low, high, color="C0", linewidth=0.8)


def _write(
    axes: Axes, left: float, top: float, text: str, width: int, lines: int, size: int = 7, weight: str = "normal"
) -> int:
    """Returns the number of lines written."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text[: width * (lines + 1)])
    wrapped = textwrap.fill(printable, width, max_lines=lines, placeholder="…")
    axes.text(left, top, wrapped, va="top", size=size, weight=weight, parse_math=False)
    return wrapped.count("\n") + 1
