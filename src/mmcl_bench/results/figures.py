"""Heat maps of accuracy matrices. Figures are made without pyplot, so they need no display and no closing."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from mmcl_bench.results.metrics import Scores

COLOUR_MAP = "viridis"  # its lightness rises with the score, so it reads without colour vision too


def matrix_heat_map(matrix: Sequence[Scores], task_names: Sequence[str], title: str = "") -> Figure:
    """Row i holds the scores after task i. None cells, and the rows of unfinished tasks, are blank."""
    figure = Figure(figsize=(6.4, 5.4), layout="constrained")
    axes = figure.subplots()
    image = draw_matrix(axes, matrix, task_names, detail=12)
    axes.set(xlabel="Scored on task", ylabel="After task")
    axes.set_title(shorten(title, 70), parse_math=False)
    figure.colorbar(image, label="Score (%)")
    return figure


def draw_matrix(axes: Axes, matrix: Sequence[Scores], task_names: Sequence[str], detail: int) -> AxesImage:
    """`detail` is how many labels fit along a side: a larger matrix gets fewer ticks, and no numbers in its cells."""
    tasks = len(task_names)
    percent = np.full((tasks, tasks), np.nan)
    percent[: len(matrix)] = 100 * np.array(matrix, float).reshape(len(matrix), tasks)
    image = axes.imshow(percent, cmap=COLOUR_MAP, vmin=0, vmax=100, interpolation="none")

    ticks = range(0, tasks, math.ceil(tasks / detail))
    names = [shorten(task_names[task], 20) for task in ticks]
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 3 else {}
    axes.set_xticks(ticks, names, minor=False, parse_math=False, **slant)
    axes.set_yticks(ticks, names, parse_math=False)

    if tasks <= detail:
        for row, column in np.argwhere(~np.isnan(percent)).tolist():
            score = percent[row, column]
            colour = "white" if score < 50 else "black"
            axes.text(column, row, f"{score:.0f}", ha="center", va="center", color=colour, size=8, in_layout=False)
    return image


def shorten(text: str, width: int) -> str:
    """Cuts the middle, because similar names tend to differ at one end."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"
