import json
from pathlib import Path
from statistics import mean

import numpy as np
import pytest

from mmcl_bench.errors import UserError
from mmcl_bench.results.metrics import KEYS, compute_metrics
from mmcl_bench.results.record import Record


def test_worked_example():
    matrix = [[0.9, 0.8, 0.1], [0.5, 0.6, 0.4], [0.3, 0.7, 1.0]]
    assert compute_metrics(matrix, [0.1, 0.2, 0.3], [10, 30, 60]) == pytest.approx(
        {
            "average_accuracy": 2 / 3,
            "forgetting": (0.6 + 0.1) / 2,  # task 2 was best before it was learned
            "forgetting_since_learned": (0.6 - 0.1) / 2,
            "bwt": (-0.6 + 0.1) / 2,
            "fwt": (0.6 + 0.1) / 2,
            "transfer": (0.8 + 0.25) / 2,
            "incremental_accuracy": (0.9 + 23 / 40 + 0.84) / 3,
            "final_accuracy": 0.84,
            "learning_accuracy": 2.5 / 3,
            "mean_average_accuracy": (0.9 + 0.55 + 2 / 3) / 3,
            "matrix_mean": 5.3 / 9,
            "fwt_to_last": (-0.8 - 0.2) / 2,
        }
    )


@pytest.mark.parametrize("seed", range(20))
def test_equals_naive_loops_after_any_task(seed):
    random = np.random.default_rng(seed)
    tasks = random.integers(2, 8)
    t = random.integers(2, tasks + 1)
    R, b = random.random((t, tasks)).tolist(), random.random(tasks).tolist()
    found = compute_metrics(R, b)
    assert found["forgetting"] == pytest.approx(
        mean(max(R[s][j] for s in range(t - 1)) - R[-1][j] for j in range(t - 1))
    )
    assert found["transfer"] == pytest.approx(mean(mean(R[i][j] for i in range(j)) for j in range(1, t)))
    assert found["fwt"] == pytest.approx(mean(R[j - 1][j] - b[j] for j in range(1, t)))
    assert found["average_accuracy"] == pytest.approx(mean(R[-1][:t]))


def test_a_missing_cell_voids_only_the_metrics_that_need_it():
    found = compute_metrics([[0.9, None], [0.5, 0.6]], [0.1, 0.1])
    assert {key for key, value in found.items() if value is None} == {"fwt", "transfer", "matrix_mean", "fwt_to_last"}


def test_one_task_defines_no_transfer_or_forgetting():
    defined = {key for key, value in compute_metrics([[0.9, 0.2]], [0.1, 0.1]).items() if value is not None}
    assert defined == {key for key in KEYS if key.endswith("_accuracy")} | {"matrix_mean"}


def test_published_ucit_matrix():
    """A LoRA run on UCIT, from github.com/Ghy0501/MCITlib."""
    rows = [
        [90.97],
        [90.38, 92.60],
        [73.90, 86.33, 59.54],
        [75.67, 68.77, 47.34, 53.30],
        [75.10, 74.53, 46.73, 52.30, 69.73],
        [65.77, 71.27, 45.05, 51.20, 49.60, 57.47],
    ]
    metrics = compute_metrics([[score / 100 for score in row] + [None] * (6 - len(row)) for row in rows])
    expected = {"learning_accuracy": 70.60, "average_accuracy": 56.73, "mean_average_accuracy": 72.90, "bwt": -16.65}
    assert {key: 100 * metrics[key] for key in expected} == pytest.approx(expected, abs=0.005)


def test_forgetting_takes_its_maximum_over_non_null_cells():
    matrix = [[0.9, None, None], [0.8, 0.7, None], [0.5, 0.6, 1.0]]
    assert compute_metrics(matrix)["forgetting"] == pytest.approx((0.4 + 0.1) / 2)
    assert compute_metrics([[None, None], [0.5, 0.6]])["forgetting"] is None
    assert compute_metrics([[0.9, None], [None, 0.6]])["forgetting"] is None


def test_a_format_1_record_gains_the_current_metrics():
    stored = json.loads((Path(__file__).parents[1] / "stored_runs/format_1/results.json").read_text())
    stored["matrix"] = [[0.9, None], [0.5, 0.7]]
    stored["tasks"][0]["test_size"], stored["tasks"][1]["test_size"] = 30, 10
    record = Record.model_validate(stored)
    assert record.metrics["final_accuracy"] == pytest.approx(0.55)
    assert [metrics["learning_accuracy"] for metrics in record.metrics_by_task] == pytest.approx([0.9, 0.8])


@pytest.mark.parametrize("matrix", [[[90.0]], [[0.9], [0.5, 0.6]], [[0.1], [0.2]]])
def test_refuses_what_is_not_a_matrix_of_scores(matrix):
    with pytest.raises(UserError):
        compute_metrics(matrix)


@pytest.mark.real_data
def test_published_zscl_matrix(data_root):
    published = json.loads((data_root / "zscl_mtil_matrix.json").read_text())
    found = compute_metrics(published["matrix"], published["baseline"])
    assert {key: round(found[key], 4) for key in published["metrics"]} == published["metrics"]
