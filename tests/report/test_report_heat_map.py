import io

import numpy as np
import pytest

from mmcl_bench.results.figures import matrix_heat_map


def test_rows_are_after_each_task_and_unknown_cells_are_blank():
    figure = matrix_heat_map([[0.9, None, 0.0], [0.4, 0.8, 0.1]], ["$x^$", "a_b%", "c"], title="$y^$")
    figure.savefig(io.BytesIO())  # would raise if a name were read as mathematics
    axes = figure.axes[0]
    assert axes.images[0].get_array().tolist() == [[90, None, 0], [40, 80, 10], [None, None, None]]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (0, 0): "90", (2, 0): "0", (0, 1): "40", (1, 1): "80", (2, 1): "10",
    }  # fmt: skip
    assert [label.get_text() for label in axes.get_yticklabels()] == ["$x^$", "a_b%", "c"]


@pytest.mark.parametrize("tasks", [1, 13, 100])
def test_labels_do_not_overlap(tasks):
    figure = matrix_heat_map(np.eye(tasks).tolist(), [f"a long name for task number {i}" for i in range(tasks)])
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
