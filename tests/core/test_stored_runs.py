"""Runs that each release wrote, which every later release must open whole. Add directories; never rewrite one.

An `expected.json` holds the command of an interrupted run, the release's predictions, and its uninterrupted result.
"""

import csv
import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from mmcl_bench import api
from mmcl_bench.cli.report import main as report
from mmcl_bench.results.identity import method_name

ROOT = Path(__file__).parents[1] / "stored_runs"
STORED = sorted(ROOT.iterdir())
WITH_EXPECTATIONS = [run_dir for run_dir in STORED if (run_dir / "expected.json").exists()]
# The command of format_1_interrupted, which was stopped eight steps into its second task.
INTERRUPTED = [
    "method=er", "method.memory_size=6", "+method@addon=ewc", "addon.strength=1", "scenario=til", "scenario.tasks=2",
    "dataset.modalities=[image,text]", "backbone.image.hidden=[8]", "backbone.text.buckets=32", "backbone.text.width=4",
    "logger=none",
]  # fmt: skip


def assert_contains(actual, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert expected is None or actual == expected  # a migration may fill in a metric


def copy_to_output_root(source):
    """Copy a stored run under the name that its release gave it, and its inputs into the working directory."""
    config = api.load_record(source).config
    name = f"{config['dataset']['name']}-{config['scenario']['name']}-{method_name(config)}-seed0-0123456789"
    for path in source.glob("*.csv"):
        shutil.copy(path, ".")
    run_dir = shutil.copytree(source, Path("outputs", name))
    return run_dir, run_dir / "plugins" if (run_dir / "plugins").exists() else None


@pytest.mark.parametrize("source", STORED, ids=lambda source: source.name)
def test_a_stored_run_opens_whole(source):
    run_dir, config_dir = copy_to_output_root(source)
    written, record = json.loads((run_dir / "results.json").read_text()), api.load_record(run_dir)
    assert_contains(record.model_dump(mode="json"), written | {"format_version": 2})
    with warnings.catch_warnings(action="error", category=UserWarning):
        trained = api.load_model(run_dir, config_dir)
    assert trained._learner.weights_sha256() == written["weights_sha256"]
    if written["config"]["addon"]:  # both methods have state
        assert len(trained.methods[0].memory) == written["config"]["method"]["memory_size"]


@pytest.mark.parametrize("source", WITH_EXPECTATIONS, ids=lambda source: source.name)
def test_a_stored_run_predicts_as_its_release_did(source):
    expected = json.loads((source / "expected.json").read_text())
    trained = api.load_model(*copy_to_output_root(source))
    images = (load_digits().images[:20] * 255 / 16).round().astype(np.uint8)
    inputs = {name: images if items == "digits" else items for name, items in expected["inputs"].items()}
    if trained.record.tasks[0].objective == "retrieve":
        np.testing.assert_allclose(trained.embed("text", inputs["text"]), expected["predictions"], atol=1e-4)
    else:
        assert trained.predict(**inputs) == expected["predictions"]


@pytest.mark.parametrize("source", WITH_EXPECTATIONS, ids=lambda source: source.name)
def test_the_same_command_resumes_an_interrupted_stored_run(source):
    expected = json.loads((source / "expected.json").read_text())
    run_dir, config_dir = copy_to_output_root(source)
    stopped, resumed = api.load_record(run_dir), api.run(expected["overrides"], config_dir)
    assert (resumed.id, resumed.status, resumed.matrix[0]) == (stopped.id, "finished", stopped.matrix[0])
    assert resumed.cost.steps == expected["uninterrupted_steps"]
    if stopped.tasks[0].objective == "classify":  # the retrieval loss has changed, and decoding magnifies rounding
        assert resumed.matrix[-1] == pytest.approx(expected["uninterrupted_last_row"], abs=0.04)  # one test row
    assert api.run(expected["overrides"], config_dir).id == stopped.id


def test_a_stored_run_resumes_within_a_task_by_run_dir():
    shutil.copytree(ROOT / "format_1_interrupted", "old")
    resumed, whole = api.run([*INTERRUPTED, "run_dir=old"]), api.run(INTERRUPTED)
    assert (resumed.status, len(resumed.provenance.code), resumed.cost.steps) == ("finished", 2, whole.cost.steps)
    assert resumed.matrix[-1] == pytest.approx(whole.matrix[-1], abs=0.012)  # two samples: it began on another CPU


def test_a_stored_run_with_other_settings_is_not_resumed():
    run_dir, _ = copy_to_output_root(ROOT / "format_1_derpp")
    overrides = json.loads((run_dir / "expected.json").read_text())["overrides"]
    overrides.remove("optimizer.lr=0.02")
    assert api.run(overrides).id != api.load_record(run_dir).id


def test_an_edit_to_the_plug_in_of_a_stored_run_is_noticed(capsys):
    run_dir, config_dir = copy_to_output_root(ROOT / "format_1_plugin")
    source = config_dir / "shrink.py"
    source.write_text(source.read_text().replace("0.01", "10"))
    with pytest.warns(UserWarning, match=r"shrink\.py changed"):
        api.load_model(run_dir, config_dir)
    overrides = json.loads((run_dir / "expected.json").read_text())["overrides"]
    assert api.run(overrides, config_dir).id != api.load_record(run_dir).id
    assert f"run_dir={run_dir.absolute()}" in capsys.readouterr().err


def test_stored_runs_are_reported():
    for name in ("format_1", "format_1_interrupted"):
        shutil.copytree(ROOT / name, Path("runs", name))
    report(["runs", "--out", "report", "--figures", "0"])
    with Path("report/summary.csv").open() as file:
        [line] = (line for line in csv.DictReader(file) if line["n"] != "0")
    assert float(line["average_accuracy"]) == api.load_record(ROOT / "format_1").metrics["average_accuracy"]
    assert "interrupted, 1 of 2 tasks done" in Path("report/index.html").read_text()
    report([str(ROOT), "--out", "all", "--figures", "0"])
    assert "derpp" in Path("all/index.html").read_text()
