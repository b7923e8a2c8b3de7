"""index.html: the tables as HTML, and the numbers from which its script draws the charts."""

from collections.abc import Sequence
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from numpy.typing import NDArray

from mmcl_bench.results.figures import COLOUR_MAP
from mmcl_bench.results.report.panels import Column
from mmcl_bench.results.report.protocols import Row
from mmcl_bench.results.report.style import COLOURS, COSTS
from mmcl_bench.results.report.tables import LEGEND, Table


def render_page(tables: Sequence[Table], skipped: Sequence[str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    charts = {
        "colours": COLOURS,
        "scale": [to_hex(colour) for colour in matplotlib.colormaps[COLOUR_MAP](np.linspace(0, 1, 101))],
        "costs": [label for label, _ in COSTS.values()],
        "protocols": [_protocol_data(table) for table in tables],
    }
    template = environment.get_template("page.html")
    return template.render(tables=tables, skipped=skipped, legend=LEGEND, charts=charts)


def _protocol_data(table: Table) -> dict[str, Any]:
    protocol = table.protocol
    # A shuffled class order gives a task another name in each seed; then its number has to do.
    names = {tuple(run.task_names) for row in protocol.rows for run in row.counted.values()}
    return {
        "taskNames": names.pop() if len(names) == 1 else None,
        "rows": [_row_data(row) if row.counted else None for row in protocol.rows],
        "ticked": [protocol.rows.index(row) for row in protocol.leading_rows(len(COLOURS))],
        "panels": _panel_charts(table),
    }


def _panel_charts(table: Table) -> list[list[dict[str, Any]]]:
    """For each panel, its charts: each with a curve, or None, for each of the protocol's rows."""
    curves = [row.challenge_curves for row in table.protocol.rows]

    def chart(column: Column) -> dict[str, Any]:
        key, heading, measure = column
        factor = 100 if measure.axis == "%" else 1
        lines = [_listed(factor * own[key]) if key in own else None for own in curves]
        return {"caption": heading, "axis": measure.axis, "along": measure.along, "curves": lines}

    charted = {key for own in curves for key in own}
    return [[chart(column) for column in panel.columns if column.key in charted] for panel in table.panels]


def _row_data(row: Row) -> dict[str, Any]:
    accuracy = row.estimates["average_accuracy"]
    mean, error = _percent(np.array([accuracy.mean, accuracy.standard_error], float))
    costs = [(row.estimates[key].mean, unit) for key, (_, unit) in COSTS.items()]
    return {
        "label": row.label,
        "accuracy": mean,
        "error": error,
        "costs": [cost and cost / unit for cost, unit in costs],
        "curve": _percent(row.curve),
        "matrix": _percent(row.matrix),
    }


def _percent(scores: NDArray[np.float64]) -> Any:
    return _listed(100 * scores)


def _listed(values: NDArray[np.float64]) -> Any:
    """Nested lists, with None for NaN, which JSON lacks."""
    return np.where(np.isnan(values), np.array(None), values.round(3)).tolist()
