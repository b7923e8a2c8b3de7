"""The metrics of an accuracy matrix. R[i, j] is the score on task j after training task i; b[j] is before any."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmcl_bench.errors import UserError

Scores = Sequence[float | None]
Metrics = dict[str, float | None]

HEADLINE = {
    "average_accuracy": "Average accuracy",
    "forgetting": "Forgetting",
    "bwt": "Backward transfer",
    "fwt": "Forward transfer",
    "transfer": "Zero-shot transfer",
}
KEYS = (
    *HEADLINE,
    "forgetting_since_learned",
    "incremental_accuracy",
    "final_accuracy",
    "learning_accuracy",
    "mean_average_accuracy",
    "matrix_mean",
    "fwt_to_last",
)


def compute_metrics(
    matrix: Sequence[Scores], baseline: Scores | None = None, test_sizes: Sequence[int] | None = None
) -> Metrics:
    """Every metric after the last row of `matrix`; None where it is undefined or needs a missing cell.

    Without `test_sizes`, `incremental_accuracy` and `final_accuracy` weight all tasks equally.
    """
    t = len(matrix)
    if t == 0:
        return dict.fromkeys(KEYS)
    R, b, sizes = _as_arrays(matrix, baseline, test_sizes)
    last, earlier, later = R[-1], range(t - 1), range(1, t)
    pooled_accuracies = [np.average(R[i, : i + 1], weights=sizes[: i + 1]) for i in range(t)]
    return {
        "average_accuracy": mean_of(last[:t]),
        "forgetting": mean_of(forgetting_by_task(R)),
        "bwt": mean_of([last[j] - R[j, j] for j in earlier]),
        "fwt": mean_of([R[j - 1, j] - b[j] for j in later]),
        "transfer": mean_of([R[:j, j].mean() for j in later]),
        "forgetting_since_learned": mean_of([np.fmax.reduce(R[j:-1, j]) - last[j] for j in earlier]),
        "incremental_accuracy": mean_of(pooled_accuracies),
        "final_accuracy": mean_of(pooled_accuracies[-1:]),
        "learning_accuracy": mean_of(R.diagonal()),
        "mean_average_accuracy": mean_of([R[i, : i + 1].mean() for i in range(t)]),
        "matrix_mean": mean_of(R),
        "fwt_to_last": mean_of([R[i, t - 1] - R[i, i] for i in earlier]),
    }


def forgetting_by_task(R: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return, for each task before the last one trained, its highest earlier non-null score minus its latest score."""
    earlier = len(R) - 1
    return np.fmax.reduce(R[:-1, :earlier], axis=0, initial=np.nan) - R[-1, :earlier]


def mean_of(values: Sequence[float] | NDArray[np.float64]) -> float | None:
    # A missing cell is NaN, which spreads to exactly the metrics that read it.
    mean = float(np.mean(values)) if len(values) else np.nan
    return None if np.isnan(mean) else mean


def _as_arrays(
    matrix: Sequence[Scores], baseline: Scores | None, test_sizes: Sequence[int] | None
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    tasks = len(matrix[0])
    b = np.full(tasks, np.nan) if baseline is None else np.array(baseline, float)
    sizes = np.ones(tasks) if test_sizes is None else np.array(test_sizes, float)
    if len(matrix) > tasks or any(len(row) != tasks for row in (*matrix, b, sizes)):
        raise UserError("Each row, the baseline and the test sizes need one entry for every task; use None for gaps.")
    R = np.array(matrix, float)
    if any(((scores < 0) | (scores > 1)).any() for scores in (R, b)):
        raise UserError("Scores run from 0 to 1; divide percentages by 100.")
    if not (sizes > 0).all():
        raise UserError("Test sizes must be positive.")
    return R, b, sizes
