import csv
import json
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record as WandbRecord

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.tracking import wandb_tracker
from mmcl_bench.tracking.build import build_trackers
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute

BLOCK, HEADER = 32768, 7


def wandb_records(path):
    """A .wandb file is a LevelDB log of protocol buffers."""
    content, place, parts = path.read_bytes(), HEADER, b""
    while place + HEADER <= len(content):
        if BLOCK - place % BLOCK < HEADER:
            place += BLOCK - place % BLOCK
        _, length, kind = struct.unpack_from("<IHB", content, place)
        parts += content[place + HEADER : place + HEADER + length]
        place += HEADER + length
        if kind in (1, 4):  # whole, or the last part
            yield WandbRecord.FromString(parts)
            parts = b""


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_an_offline_wandb_run_holds_the_matrix_and_metrics(run, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")  # only logger.mode may upload
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    record = run("logger=wandb", "method=er", "log_every=5")
    [folder] = record.run_dir.glob(f"wandb/offline-run-*-{record.id}")
    records = list(wandb_records(next(folder.glob("*.wandb"))))
    history = [as_dict(entry.history.item) for entry in records if entry.HasField("history")]

    by_task = [row for row in history if "metrics/average_accuracy" in row]
    assert [row["task"] for row in by_task] == [1, 2, 3]
    assert [[row[f"score/task_{j}"] for j in (1, 2, 3)] for row in by_task] == record.matrix
    assert {key: by_task[-1][f"metrics/{key}"] for key in record.metrics} == record.metrics
    assert [row["step"] for row in history if "loss/train" in row] == [5, 10, 12, 17, 22, 27, 32]
    axes = {entry.metric.glob_name: entry.metric.step_metric for entry in records if entry.HasField("metric")}
    assert (axes["loss/*"], axes["metrics/*"]) == ("step", "task")
    found = record.diagnostics
    assert {key: by_task[-1][key] for key in found.metrics} == found.metrics
    shares = [(row["step"], row["gradient_share/audio"]) for row in history if "gradient_share/audio" in row]
    assert shares == [(point.step, point.shares["audio"]) for point in found.gradient_share] != []
    for name, rows in {"[0-9]": [record.baseline, *record.matrix], "audio_alone": found.modalities["audio"]}.items():
        table = json.loads(next(folder.rglob(f"matrix_{name}*.table.json")).read_text())
        assert [row[1:] for row in table["data"]] == rows
    assert next(folder.rglob("heat_map*.png")).stat().st_size > 1000
    config = next(as_dict(entry.run.config.update) for entry in records if entry.HasField("run"))
    assert config["method"]["memory_size"] == 1000
    assert "WARNING" not in (record.run_dir / "wandb.log").read_text()


def read_wandb_runs(run_dir):
    """Return the run message and the history rows of each attempt."""
    attempts = [list(wandb_records(path)) for path in sorted(run_dir.glob("wandb/offline-run-*/*.wandb"))]
    return [
        (
            next(entry.run for entry in entries if entry.HasField("run")),
            [as_dict(entry.history.item) for entry in entries if entry.HasField("history")],
        )
        for entries in attempts
    ]


def test_offline_attempts_continue_one_wandb_run(small):
    class Interrupt(TaskCallback):
        def on_task_end(self, learner):
            raise api.RunInterrupted(0)

    options = ["logger.name=first", "logger.notes=text", "logger.job_type=ablation"]
    plan = make_plan(compose([*small, "logger=wandb", *options, "run_dir=run"]))
    with pytest.raises(api.RunInterrupted):
        execute(plan, [Interrupt()], quiet=True)
    record = execute(plan, quiet=True)
    execute(plan, quiet=True)  # a finished run that W&B already has adds no attempt
    attempts = read_wandb_runs(record.run_dir)
    assert [(run.run_id, run.resume, run.display_name, run.notes, run.job_type) for run, _ in attempts] == [
        (record.id, True, "first", "text", "ablation")
    ] * 2
    assert [[row["task"] for row in rows if "score/task_1" in row] for _, rows in attempts] == [[1], [2, 3]]


def test_an_agent_trial_gets_the_metrics_of_a_finished_run(run, monkeypatch):
    record = run(quiet=True)
    for name, value in {"WANDB_SWEEP_ID": "sweep1", "WANDB_RUN_ID": "trial1", "WANDB_MODE": "offline"}.items():
        monkeypatch.setenv(name, value)
    run("logger=wandb", quiet=True)
    [(wandb_run, rows)] = read_wandb_runs(record.run_dir)
    assert (wandb_run.sweep_id, wandb_run.run_id) == ("sweep1", "trial1")
    key = "metrics/average_accuracy"
    assert [row[key] for row in rows if key in row] == [task["average_accuracy"] for task in record.metrics_by_task]


@pytest.mark.parametrize(
    ("sweep_id", "overrides", "expected"),
    [("", [], "offline"), ("sweep1", [], "online"), ("sweep1", ["logger.mode=offline"], "offline")],
)
def test_wandb_is_online_by_default_only_under_an_agent(monkeypatch, sweep_id, overrides, expected):
    monkeypatch.setenv("WANDB_SWEEP_ID", sweep_id)
    monkeypatch.delenv("WANDB_MODE", raising=False)
    [tracker] = build_trackers(compose(overrides))  # not started, so nothing connects
    assert tracker.mode == expected


@pytest.mark.parametrize("program", ["import time; time.sleep(600)", "raise SystemExit(3)"], ids=["hangs", "crashes"])
def test_a_broken_wandb_costs_no_result(run, monkeypatch, capsys, program):
    start = subprocess.Popen

    def start_broken(line, **options):
        return start(
            [sys.executable, "-c", program] if "mmcl_bench.tracking.wandb_process" in line else line, **options
        )

    monkeypatch.setattr(wandb_tracker.subprocess, "Popen", start_broken)
    record = run("logger=wandb", "logger.finish_timeout=0.5", "log_every=1", f"logger.group={'x' * 100_000}")
    assert api.load_record(record.run_dir).status == "finished"
    assert "The logger failed" in capsys.readouterr().out


def test_csv(run):
    record = run("logger=csv")
    with (record.run_dir / "metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["name"] == "score/task_1"]
    assert [(row["axis"], int(row["position"]), float(row["value"])) for row in rows] == [
        ("task", i + 1, record.matrix[i][0]) for i in range(3)
    ]


def test_tensorboard(run):
    record = run("logger=tensorboard")
    events = EventAccumulator(str(record.run_dir / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("score/task_1")] == pytest.approx([row[0] for row in record.matrix])
    assert [event.step for event in events.Scalars("loss/train")] == [12, 22, 32]


def read_csv_rows(run_dir):
    with (Path(run_dir) / "metrics.csv").open() as file:
        return [(row["axis"], int(row["position"]), row["name"], float(row["value"])) for row in csv.DictReader(file)]


def read_tensorboard_rows(run_dir):
    events = EventAccumulator(str(Path(run_dir) / "tensorboard"), purge_orphaned_data=False).Reload()
    return [(event.step, tag, event.value) for tag in sorted(events.Tags()["scalars"]) for event in events.Scalars(tag)]


def drop_rows(rows, *prefixes):
    return [row for row in rows if not row[-2].startswith(prefixes)]


# Saves a checkpoint between two loss rows of the second task, and is killed after logging further rows.
KILLED_RUN = """
import os, signal, sys
from mmcl_bench.config.compose import compose
from mmcl_bench.training.callbacks.saving import Saver
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute

class Kill(TaskCallback):
    def on_train_batch_end(self, trainer, learner, *_):
        position = learner.position.task, learner.position.step
        if position == (1, 3):
            next(callback for callback in trainer.callbacks if isinstance(callback, Saver)).save(learner)
        if position == (1, 8):
            os.kill(os.getpid(), signal.SIGKILL)

execute(make_plan(compose(sys.argv[1:])), [Kill()])
"""


def test_a_killed_and_resumed_run_logs_the_rows_of_an_uninterrupted_run(run, small):
    overrides = ["logger=[csv,tensorboard]", "log_every=2", "threads=1"]
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, *small, *overrides, "run_dir=resumed"], timeout=900)
    assert killed.returncode == -signal.SIGKILL
    assert ("step", 20, "loss/train") in [row[:3] for row in read_csv_rows("resumed")]
    with Path("resumed/metrics.csv").open("a") as file:
        file.write("step,2")  # a line that the signal truncated
    for run_dir in ("resumed", "uninterrupted"):
        run(*overrides, f"run_dir={run_dir}", quiet=True)
    for read_rows in (read_csv_rows, read_tensorboard_rows):
        assert drop_rows(read_rows("resumed"), "cost/") == drop_rows(read_rows("uninterrupted"), "cost/")


def test_a_finished_run_is_logged_from_its_record_once(run):
    run("logger=[csv,tensorboard]", "run_dir=live", quiet=True)
    record = run("run_dir=later", quiet=True)
    for _ in range(2):
        run("logger=[csv,tensorboard]", "run_dir=later", quiet=True)
    unrecorded = ("loss/", "cost/", *record.diagnostics.metrics)  # of these, a record has at most the last values
    for read_rows in (read_csv_rows, read_tensorboard_rows):
        assert drop_rows(read_rows("later"), *unrecorded) == drop_rows(read_rows("live"), *unrecorded) != []
    assert ("task", 3, "cost/steps", record.cost.steps) in read_csv_rows("later")


def test_a_lightning_logger_as_target(run, capsys):
    for _ in range(2):
        record = run("logger._target_=pytorch_lightning.loggers.CSVLogger", "+logger.name=mine")
    assert "logger failed" not in capsys.readouterr().out
    [path] = record.run_dir.glob("mine/version_*/metrics.csv")
    with path.open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["task"], float(row["score/task_2"])) for row in rows if row["task"]] == [
        (str(index + 1), scores[1]) for index, scores in enumerate(record.matrix)
    ]
    assert [int(row["step"]) for row in rows if row["loss/train"]] == [12, 22, 32]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("logger=wandb logger.notes=[a]", "logger.notes"),
        ("logger=wandb +logger.title=a", "logger.title is not an option"),
        ("logger=[wandb,csv] logger.mode=maybe", "logger.wandb.mode"),
        ("logger._target_=pytorch_lightning.loggers.CSVLogger +logger.title=a", "'title'.*takes: save_dir"),
        ("logger._target_=pytorch_lightning.loggers.Missing", "Cannot load logger._target_"),
        ("logger._target_=fractions.Fraction", "must be a subclass"),
    ],
)
def test_invalid_logger_options_are_refused_before_data_is_read(run, overrides, message):
    with pytest.raises(api.UserError, match=message):
        run("dataset=table", "dataset.path=absent.csv", *overrides.split())
