"""A protocol's figures for a paper, as PDF and PNG."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from mmcl_bench.results.figures import draw_matrix, shorten
from mmcl_bench.results.report.protocols import Protocol, Row
from mmcl_bench.results.report.style import COLOURS, COSTS

_MARKERS = "os^DvPX*"
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1,  # a fixed place saves measuring every label
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "savefig.dpi": 150,
}
_ACCURACY = "Average accuracy (%)"


def render_figures(protocol: Protocol) -> dict[str, bytes]:
    """The files by name. Margins are set by hand, because a layout engine draws each figure once more."""
    rows = protocol.leading_rows(len(COLOURS))
    files = {}
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # drawn as a box
        for name, draw in (("accuracy", _accuracy_over_tasks), ("matrices", _matrices), ("cost", _accuracy_by_cost)):
            figure = draw(protocol, rows)
            for suffix, metadata in (("png", None), ("pdf", {"CreationDate": None})):
                content = io.BytesIO()
                figure.savefig(content, format=suffix, metadata=metadata)
                files[f"{protocol.file_stem}-{name}.{suffix}"] = content.getvalue()
    return files


def _accuracy_over_tasks(protocol: Protocol, rows: Sequence[Row]) -> Figure:
    figure, margins = _figure_with_legend(protocol, rows)
    axes = figure.subplots(gridspec_kw=margins)
    tasks = np.arange(1, len(rows[0].matrix) + 1)
    for i, row in enumerate(rows):
        axes.plot(tasks, 100 * row.curve, markevery=math.ceil(len(tasks) / 20), clip_on=False, **_look(i))
    axes.set(xlabel="Tasks learned", ylabel=_ACCURACY, ylim=(0, 100))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y", color="0.9")
    return figure


def _accuracy_by_cost(protocol: Protocol, rows: Sequence[Row]) -> Figure:
    figure, margins = _figure_with_legend(protocol, rows)
    panels = figure.subplots(1, len(COSTS), sharey=True, gridspec_kw={**margins, "wspace": 0.08})
    others = [row for row in protocol.rows if row not in rows]
    for axes, (key, (label, unit)) in zip(panels, COSTS.items(), strict=True):
        axes.plot(_means(others, key) / unit, 100 * _means(others, "average_accuracy"), ".", color="0.8")
        for i, row in enumerate(rows):
            error = row.estimates["average_accuracy"].standard_error
            point = _means([row], key) / unit, 100 * _means([row], "average_accuracy")
            axes.errorbar(*point, yerr=error and 100 * error, **_look(i))
        axes.set_xlabel(label)
        axes.locator_params(nbins=5)
        axes.grid(axis="y", color="0.9")
    panels[0].set_ylabel(_ACCURACY)
    return figure


def _matrices(protocol: Protocol, rows: Sequence[Row]) -> Figure:
    columns = len(rows) if len(rows) <= 4 else math.ceil(len(rows) / 2)
    lines = math.ceil(len(rows) / columns)
    width, height = max(2.2 * columns, 4) + 1.4, 2.4 * lines + 0.8
    figure = _titled_figure(protocol, rows, width, height)
    left, right, bottom, top = 0.65 / width, 1 - 0.95 / width, 0.6 / height, 1 - 0.85 / height
    grid = figure.add_gridspec(lines, columns, left=left, right=right, bottom=bottom, top=top, hspace=0.4)
    numbers = [str(task + 1) for task in range(len(rows[0].matrix))]  # the names can differ between seeds
    for i, row in enumerate(rows):
        axes = figure.add_subplot(grid[i])
        image = draw_matrix(axes, row.matrix.tolist(), numbers, detail=6)
        axes.set_title("\n".join(textwrap.wrap(shorten(row.label, 52), 30)), size=8)
    figure.supxlabel("Scored on task", size=9, y=0.1 / height)
    figure.supylabel("After task", size=9, x=0.1 / width)
    figure.colorbar(
        image, figure.add_axes((right + 0.2 / width, bottom, 0.12 / width, top - bottom)), label="Score (%)"
    )
    return figure


def _titled_figure(protocol: Protocol, rows: Sequence[Row], width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height))
    total = sum(bool(row.counted) for row in protocol.rows)
    selection = f": the reference and the best {len(rows) - 1} of {total - 1} other rows" if total > len(rows) else ""
    letters = int(12 * width)
    title = textwrap.fill(shorten(protocol.title + selection, 2 * letters - 20), letters)
    figure.suptitle(title, y=1 - 0.08 / height, size=10)
    return figure


def _figure_with_legend(protocol: Protocol, rows: Sequence[Row]) -> tuple[Figure, dict[str, float]]:
    """A figure, and the margins that keep its axes clear of the legend below them."""
    labels = [shorten(row.label, 100) for row in rows]
    columns = max(1, min(4, 100 // (max(map(len, labels)) + 8)))
    legend_height = 0.19 * math.ceil(len(rows) / columns) + 0.15
    height = 3.8 + legend_height
    figure = _titled_figure(protocol, rows, 7, height)
    handles = [Line2D([], [], **_look(i)) for i in range(len(rows))]
    legend = figure.legend(handles, ["row"] * len(rows), loc="lower center", ncols=columns, frameon=False, fontsize=8)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # passed to `legend`, a label that starts with _ would be dropped
    return figure, {"left": 0.09, "right": 0.97, "bottom": (legend_height + 0.5) / height, "top": 1 - 0.5 / height}


def _look(i: int) -> dict[str, Any]:
    return {"color": COLOURS[i], "marker": _MARKERS[i], "markersize": 5}


def _means(rows: Sequence[Row], key: str) -> NDArray[np.float64]:
    return np.array([row.estimates[key].mean for row in rows], float)
