"""What a run prints and records beside its scores."""

import math

import pytest

from mmcl_bench import api
from mmcl_bench.results.summary import summary


def test_each_task_prints_its_steps_and_learning_rate(run, capsys):
    record = run("optimizer.lr=0.02", "train.schedule=cosine", "train.batch_size=24", "train.min_steps=null")
    lines = [line for line in capsys.readouterr().out.splitlines() if "this task" in line]
    assert [line.partition("; ")[2] for line in lines] == [
        f"{2 * math.ceil(task.train_size / 24)} steps at learning rate 0.02 (cosine)" for task in record.tasks
    ]


def test_a_method_that_does_not_train_prints_no_steps(run, capsys):
    run("method=ncm")
    assert capsys.readouterr().out.count("; no training steps\n") == 3


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("method=ewc scenario=cil", "expected in CIL: EWC"),
        ("method=lwf scenario=dil", "can forget more than fine-tuning"),
        ("method=lwf scenario=til", None),
        ("method=er +method@addon=ewc scenario=cil", None),
    ],
)
def test_a_known_weakness_is_stored_in_the_record(run, overrides, expected):
    record = api.load_record(run(*overrides.split(), quiet=True).run_dir)
    assert [expected in note for note in record.notes] == ([True] if expected else [])
    assert all(note in summary(record) for note in record.notes)
