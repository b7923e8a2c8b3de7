"""What the record says beside a score: collapse, untested classes, and overlap with the training split."""

import numpy as np
import pytest

from mmcl_bench.evaluation.collapse import is_collapsed, measure_variation

BALANCED, RARE = [0, 1] * 50, [0] * 99 + [1]


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        pytest.param([([0] * 100, BALANCED)], True, id="constant"),
        pytest.param([([0] * 99 + [1], BALANCED)], True, id="constant but for one row"),
        pytest.param([([0] * 100, BALANCED), ([3] * 100, BALANCED)], True, id="one constant for each task's head"),
        pytest.param([([0, 0, 1, 1] * 25, BALANCED)], False, id="at chance but varying"),
        pytest.param([([0] * 100, BALANCED)] * 50 + [(BALANCED, BALANCED)], False, id="forgets all earlier tasks"),
        pytest.param([(BALANCED, BALANCED), ([0] * 100, BALANCED)], False, id="does not learn the last task"),
        pytest.param([([2] * 100, BALANCED), ([2] * 100, [2] * 100)], False, id="the last task has one class"),
        pytest.param([(RARE * 9, RARE * 9)], False, id="right on imbalanced data"),
        pytest.param([([0] * 4, [0, 1] * 2)], False, id="too few rows"),
    ],
)
def test_the_collapse_rule(tasks, expected):
    assert is_collapsed([measure_variation(*task) for task in tasks]) == expected


@pytest.mark.parametrize("split", ["test", "validation"])
def test_training_that_zeroes_the_network_is_recorded_as_collapse(run, split):
    overrides = ["scenario=dil", "optimizer=sgd", "optimizer.lr=0.1", f"eval.split={split}"]
    # Each step multiplies the weights by 0.1. A high learning rate collapses too, or overflows, depending on rounding.
    assert run(*overrides, "optimizer.weight_decay=9").collapsed_tasks == [1, 2, 3]
    assert run("scenario=dil", f"eval.split={split}").collapsed_tasks == []


def test_forgetting_random_labels_and_no_training_are_not_collapse(run, run_table):
    forgetting = run("scenario.tasks=5", "train.epochs=10")
    assert forgetting.metrics["forgetting"] > 0.7
    random = np.random.default_rng(0)
    rows = [{"x": random.normal(), "y": random.normal(), "label": random.choice(["a", "b"])} for _ in range(400)]
    noise = run_table(rows, "dataset.columns.features=[x,y]")
    assert noise.matrix[0][0] < 0.65
    assert forgetting.collapsed_tasks == noise.collapsed_tasks == run("method=zero_shot").collapsed_tasks == []


def test_classes_without_an_evaluation_row_are_listed_for_each_domain(run_table):
    rows = [
        {"text": f"{label} {domain} {split}", "label": label, "domain": domain, "split": split}
        for domain, tested_labels in (("day", "abc"), ("night", "a"))
        for split, labels in (("train", "abc"), ("test", tested_labels))
        for label in labels
    ]
    record = run_table(rows, "scenario=dil", "train.epochs=1")
    assert [(task.test_size, task.untested_classes) for task in record.tasks] == [(3, []), (1, ["b", "c"])]


def test_a_blurry_class_that_is_evaluated_in_its_home_task_is_not_untested(run):
    record = run("scenario.blur=0.3", "train.epochs=1")
    assert len(record.tasks[0].classes) > 4 and not any(task.untested_classes for task in record.tasks)
    assert record.metrics_without_overlap is None


def generate_overlapping_rows(task, new_row_count):
    """Return 8 training rows, 4 of them again as test rows, and new test rows whose label contradicts their text."""
    labels = [f"left{task}", f"right{task}"]
    train = [{"text": f"{labels[k % 2]} {k}", "label": labels[k % 2], "task": task, "split": "train"} for k in range(8)]
    new = [train[0] | {"text": f"{labels[1]} new{k}"} for k in range(new_row_count)]
    return train + [row | {"split": "test"} for row in train[:4] + new]


def test_the_score_without_rows_that_overlap_training_is_recorded(run_table):
    rows = generate_overlapping_rows(1, 4) + generate_overlapping_rows(2, 0)
    record = run_table(rows, "scenario=til", "train.epochs=40", "optimizer.lr=0.01")
    assert [(task.test_size, task.overlap_size) for task in record.tasks] == [(8, 4), (4, 4)]
    assert (record.matrix[0][0], record.scores_without_overlap[1]) == (0.5, [0, None])
    assert record.metrics_without_overlap["average_accuracy"] is None  # the second task has no other row
    first_task = run_table(rows, "scenario=til", "scenario.limit=1", "train.epochs=40", "optimizer.lr=0.01")
    assert (first_task.metrics["average_accuracy"], first_task.metrics_without_overlap["average_accuracy"]) == (0.5, 0)
