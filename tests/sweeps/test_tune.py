import builtins
import signal
from pathlib import Path

import pytest
from plugins import two_files
from sweep_tools import HELD, PLUGINS, call, records

from mmcl_bench.sweeps.grid import Grid
from mmcl_bench.sweeps.search import optimize


def test_test_files_are_opened_only_after_the_last_trial(small, monkeypatch):
    two_files.write(Path("data"))
    opened = []
    real_open = builtins.open

    def spy(file, *arguments, **options):
        if str(file).endswith(".npz"):
            opened.append((Path(file).name, sum(record.status == "finished" for record in records("outputs/trials"))))
        return real_open(file, *arguments, **options)

    monkeypatch.setattr("builtins.open", spy)
    monkeypatch.setattr("io.open", spy)
    data = ["dataset=two_files", "dataset.path=data", "scenario.tasks=2", f"--config-dir={PLUGINS}"]
    result = call("tune", *small, *data, "optimizer.lr=1e-8,0.001", "tune.final_seeds=[5]")
    assert result.code == 0, result.text
    assert ("train.npz", 0) in opened
    assert {trials for name, trials in opened if name == "test.npz"} == {2}


def test_the_best_trial_runs_on_fresh_seeds_and_the_record_says_how(small):
    command = [*small, "method=er", "optimizer.lr=0.0003,1e30,0.003", "tune.tasks=2", "tune.trial_seeds=0,1"]
    result = call("tune", *command)
    assert result.code == 0, result.text
    assert " failed  optimizer.lr=1e+30" in result.text
    trials, finals = records("outputs/trials"), records()
    assert [(trial.config["eval"]["split"], len(trial.tasks)) for trial in trials] == [("validation", 2)] * 6
    assert [(r.config["seed"], r.config["eval"]["split"], len(r.tasks)) for r in finals] == [
        (s, "test", 3) for s in (2, 3, 4)
    ]
    scores = [trial.metrics["average_accuracy"] for trial in trials if trial.config["optimizer"]["lr"] == 0.003]
    for final in finals:
        assert final.config["optimizer"]["lr"] == 0.003
        assert final.config["tuning"] == {
            "search": "grid",
            "space": ["optimizer.lr=0.0003,1e30,0.003"],
            "trials": 3,
            "failed": 1,
            "trial_seeds": [0, 1],
            "tasks": 2,
            "metric": "average_accuracy",
            "chosen": ["optimizer.lr=0.003"],
            "validation_score": pytest.approx(sum(scores) / 2, abs=1e-4),
        }
    assert set(call("tune", *command).statuses.values()) == {"skipped"}
    assert records() == finals


def test_a_budgeted_search_minimises_forgetting_and_resumes(small):
    space = ["optimizer.lr=tag(log,interval(1e-6,1e-2))", "tune.trials=3", "tune.at_once=2", "tune.metric=forgetting"]
    assert call("tune", *small, *space, "tune.final_seeds=[1]").code == 0
    trials, (final,) = records("outputs/trials"), records()
    assert len(trials) == 3
    assert final.config["optimizer"] == min(trials, key=lambda trial: trial.metrics["forgetting"]).config["optimizer"]
    assert "finished" not in call("tune", *small, *space, "tune.final_seeds=[1]").text


def test_the_search_learns_keeps_to_its_space_and_repeats_itself():
    grid = Grid.of(["a=tag(log,interval(1e-4,1))", "b=int(interval(1,9))", "c=range(0,30,10)", "d=[x],[y,z]"], None)

    def search():
        tried = []

        def objective(points):
            values = [dict(override.split("=") for override in point) for point in points]
            tried.extend(values)
            return [None if float(value["a"]) > 0.01 else float(value["b"]) for value in values]

        optimize(grid, objective, trials=50, at_once=4, seed=0)
        return tried

    tried = search()
    assert len(tried) == 50
    assert tried == search()
    assert all(1e-4 <= float(value["a"]) <= 1 and 1 <= int(value["b"]) <= 9 for value in tried)
    assert {value["c"] for value in tried} == {"0", "10", "20"}
    assert {value["d"] for value in tried} == {"[x]", "[y,z]"}
    assert sum(float(value["a"]) <= 0.01 and int(value["b"]) >= 7 for value in tried[-20:]) >= 10


def test_no_winner_is_chosen_after_a_signal(small):
    result = call("tune", *small, *HELD, "method.trouble=null,signal")
    assert result.code == 128 + signal.SIGUSR1
    assert not records()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("optimizer.lr=0.1", "nothing to search"),
        ("seed=0,1", "not a hyperparameter"),
        ("dataset=digits,mnist", "decides what is measured"),
        ("scenario.tasks=2,5", "decides what is measured"),
        ("method=er method.memory_size=10,100", "decides what is measured"),
        ("missing.test.audio=0,0.5", "decides what is measured"),
        ("method=ewc,er", "each method with a command of its own"),
        ("threads=1,2", "does not change"),
        ("optimizer.lr=1,2 eval.split=test", "sets eval.split itself"),
        ("optimizer.lr=1,2 run_dir=here", "sets run_dir itself"),
        ("optimizer.lr=1,2 tune.final_seeds=[0,1]", "not fresh"),
        ("optimizer.lr=1,2 tune.final_seeds=5", "valid list"),
        ("optimizer.lr=1,2 tune.trial=5", "There are: trials"),
        ("optimizer.lr=1,2 tune.trials=0", "tune.trials=0"),
        ("optimizer.lr=1,2 tune.metric=loss", "Choices: average_accuracy"),
        ("optimizer.lr=1,2 --trials", "Cannot read '--trials'"),
        ("optimizer.lr=interval(0,1)", "tune.trials=20"),
        ("optimizer.lr=tag(log,interval(0,1)) tune.trials=2", "above 0"),
        ("optimizer.lr=tag(lg,interval(1,2)) tune.trials=2", "only tag is log"),
        ("optimizer.lr=1e29,1e30", "No trial finished"),
        ("optimizer.lr=0.1,0.2 tune.tasks=1 tune.metric=bwt", "bwt is undefined"),
    ],
)
def test_mistakes_are_explained(small, arguments, message):
    result = call("tune", *small, *arguments.split())
    assert result.code == 1
    assert message in result.text.splitlines()[-1]
    assert not records()


def test_a_collapsed_trial_is_never_chosen(small):
    # Where lr * weight_decay is 1, each step resets the weights, so the output bias decides every prediction.
    command = [*small, "optimizer=adamw", "optimizer.lr=0.001", "optimizer.weight_decay=1000,0"]
    result = call("tune", *command, "tune.tasks=2", "tune.metric=forgetting", "tune.final_seeds=[1]")
    assert result.code == 0, result.text
    healthy, collapsed = sorted(records("outputs/trials"), key=lambda trial: trial.config["optimizer"]["weight_decay"])
    assert collapsed.collapsed_tasks and collapsed.metrics["forgetting"] < healthy.metrics["forgetting"]
    assert "collapsed  optimizer.weight_decay=1000\n" in result.text
    assert [final.config["optimizer"]["weight_decay"] for final in records()] == [0]
