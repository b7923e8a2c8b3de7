import json
import shutil

import pytest
from report_samples import read_csv, report, save_run, summary

STEM = "digits · cil · mlp"


@pytest.mark.parametrize(
    ("other", "titles"),
    [
        ({"settings": {"eval.candidates": "all"}}, [f"{STEM} eval.candidates={value}" for value in ("all", "null")]),
        ({"settings": {"scenario.limit": 9}}, [f"{STEM} scenario.limit=9", f"{STEM} scenario.limit=null"]),
        ({"settings": {"dataset.name": "mnist", "train.epochs": 5}}, [STEM, "mnist · cil · mlp"]),
        ({"settings": {"eval.split": "validation"}}, [STEM, f"{STEM} (validation split)"]),
        ({"data": "0123456789"}, [f"{STEM} data=01234567", f"{STEM} data=da7a"]),
    ],
)
def test_protocols_are_never_mixed(tmp_path, other, titles):
    save_run(tmp_path / "a", seed=0)
    save_run(tmp_path / "b", seed=1, **other)
    assert [(row["protocol"], row["n"], row["missing"]) for row in summary(tmp_path)] == [(t, "1", "0") for t in titles]


@pytest.mark.parametrize(
    ("other", "labels"),
    [
        ({"settings": {"method.strength": 5}}, ["ewc strength=5", "ewc strength=null"]),
        ({"settings": {"optimizer.lr": 0.0123456789}}, ["ewc optimizer.lr=0.01235", "ewc optimizer.lr=0.1"]),
        ({"settings": {"optimizer.lr": 0.100000001}}, ["ewc optimizer.lr=0.1", "ewc optimizer.lr=0.100000001"]),
        ({"settings": {"optimizer": {"name": "adam", "eps": 1}}}, ["ewc optimizer=adam", "ewc optimizer=sgd"]),
        ({"settings": {"addon.name": "lwf", "addon.strength": 1}}, ["ewc", "ewc+lwf"]),
        ({"method": "er", "settings": {"optimizer.lr": 1, "tuning": {"trials": 3}}}, ["er (tuned)", "ewc"]),
        ({"settings": {"train.epochs": 5}}, ["ewc train.epochs=1", "ewc train.epochs=5"]),
        ({"code": ["c0de", "new"]}, ["ewc code=c0de", "ewc code=new"]),
    ],
)
def test_rows_are_labelled_by_what_tells_them_apart(tmp_path, other, labels):
    save_run(tmp_path / "a", "ewc")
    save_run(tmp_path / "b", **{"method": "ewc", **other})
    assert [(row["protocol"], row["label"]) for row in summary(tmp_path)] == [(STEM, label) for label in labels]


def test_incidental_settings_split_nothing(tmp_path):
    save_run(tmp_path / "a", seed=0, settings={"method.strength": 100})
    incidental = {"method.strength": 100.0, "dataset.path": "/data", "train.workers": 4, "scenario.shift": None}
    save_run(tmp_path / "b", seed=1, settings=incidental, code=["old", "c0de"])
    assert [(row["label"], row["n"]) for row in summary(tmp_path)] == [("finetune", "2")]


def test_validation_scores_are_marked_in_every_format(tmp_path, capsys):
    save_run(tmp_path / "a", settings={"eval.split": "validation"})
    assert summary(tmp_path)[0]["split"] == "validation"
    files = [path for suffix in ("md", "html", "tex") for path in tmp_path.rglob(f"*.{suffix}")]
    assert ["not test results" in text for text in (capsys.readouterr().out, *(f.read_text() for f in files))] == [
        True
    ] * 4


def test_a_folder_reached_twice_counts_once(tmp_path, capsys):
    runs = tmp_path / "runs"
    run = save_run(runs / "a")
    (runs / "latest").symlink_to(run)
    (runs / "loop").symlink_to(runs)
    report(runs, runs, run)
    output = capsys.readouterr().out
    assert "Counted 1 of 1 runs" in output
    assert f"{runs / 'latest'} was already read as {run}" in output


def test_a_repeated_seed_counts_once_and_is_named(tmp_path):
    save_run(tmp_path / "a-crashed", status="failed")
    run = save_run(tmp_path / "b", accuracy=0.5)
    shutil.copytree(run, tmp_path / "c-copy")
    save_run(tmp_path / "d-cluster", accuracy=0.6, settings={"threads": 32})
    assert [(row["n"], row["average_accuracy"]) for row in summary(tmp_path)] == [("1", "0.5")]
    notes = [line["note"] for line in read_csv(tmp_path / "report/runs.csv")]
    assert notes[1:] == ["", f"repeats {run}, with the same scores", f"repeats {run}, with different scores"]


def _with(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "",
        lambda text: "[]",
        _with(format_version=99),
        _with(matrix=[[0.5]]),
        _with(matrix=[], tasks=[]),
        _with(config={}),
        _with(config={"seed": [1], "method": {"name": "er"}}),
        _with(config={"seed": 1, "method": "er"}),
        _with(config={"seed": 1, "method": {"name": "er"}, "addon": {"name": 3}}),
        _with(config={"seed": 1, "method": {"name": "er", "memory_size": "50"}}),
        _with(config={"seed": 1, "method": {"name": "er"}, "eval": None}),
        _with(metrics={"average_accuracy": float("nan")}),
        _with(cost={"seconds": {"train": float("inf")}}),
        _with(provenance={"code": [], "data": "da7a"}),
    ],
)
def test_a_damaged_record_is_named_and_not_fatal(tmp_path, capsys, damage):
    save_run(tmp_path / "good")
    path = save_run(tmp_path / "bad", seed=1) / "results.json"
    path.write_text(damage(path.read_text()))
    assert [row["n"] for row in summary(tmp_path)] == ["1"]
    for text in (capsys.readouterr().out, (tmp_path / "report/index.html").read_text()):
        assert f"{path} is damaged" in text


def test_a_run_with_another_number_of_tasks_is_left_out(tmp_path, capsys):
    save_run(tmp_path / "a", seed=0, matrix=[[1.0]])
    for seed in (1, 2):
        save_run(tmp_path / f"b{seed}", seed=seed)
    assert summary(tmp_path)[0]["n"] == "2"
    assert "has 1 tasks where this protocol's other runs have 2" in capsys.readouterr().out
