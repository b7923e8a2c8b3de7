import signal
import subprocess
import sys
from pathlib import Path

import pytest
from sweep_tools import HELD, PLUGINS, call, records

from mmcl_bench.config.compose import compose_raw
from mmcl_bench.sweeps.grid import Grid
from mmcl_bench.sweeps.launchers import through_hydra
from mmcl_bench.sweeps.signals import Signals


def test_a_sweep_equals_single_runs_and_repeats_only_what_is_missing(small, run):
    first = call("run", "-m", *small, "method=finetune,er")
    assert first.code == 0
    assert first.statuses == {"method=finetune": "finished", "method=er": "finished"}
    single = run("method=er", "output_root=single")
    assert (single.run_dir.name, single.weights_sha256) in [(r.run_dir.name, r.weights_sha256) for r in records()]

    second = call("run", "-m", *small, "method=finetune,er,lwf")
    assert second.code == 0
    assert list(second.statuses.values()) == ["skipped", "skipped", "finished"]
    assert len(records()) == 3


def test_no_kind_of_failure_stops_the_rest(small):
    result = call("run", "-m", *small, *HELD, "+method@addon=er,ewc", "method.trouble=crash,exit,null")
    assert result.code == 1
    assert list(result.statuses.values()) == ["refused"] * 3 + ["failed", "failed", "finished"]
    assert "cannot be combined" in result.text
    assert "ZeroDivisionError: a bug in the method" in result.text
    assert "Jobs: 3 refused, 2 failed, of 6." in result.text


@pytest.mark.parametrize(("trouble", "status"), [("signal", "interrupted"), ("late_signal", "finished")])
def test_a_signal_stops_the_sweep(small, trouble, status):
    handler = signal.getsignal(signal.SIGUSR1)
    result = call("run", "-m", *small, *HELD, f"method.trouble={trouble},null")
    assert result.code == 128 + signal.SIGUSR1
    assert list(result.statuses.values()) == [status, "not started"]
    assert [record.status for record in records()] == [status]
    assert signal.getsignal(signal.SIGUSR1) == handler


def test_a_signal_while_data_loads_stops_the_sweep(small):
    result = call(
        "run", "-m", *small, *HELD, "dataset=two_files", "dataset.path=.", "dataset.interrupt=true", "seed=0,1"
    )
    assert result.code == 128 + signal.SIGTERM
    assert not records()


def test_jobs_that_are_one_run_train_once(small):
    result = call("run", "-m", *small, "log_every=5,10")
    assert list(result.statuses.values()) == ["finished", "finished"]
    assert result.text.count("3 tasks on") == 1


def test_each_job_may_name_its_own_folder(small):
    assert call("run", "-m", *small, "+hydra.sweeper.params={seed: '3,4'}", "run_dir=mine/s${seed}").code == 0
    assert [record.run_dir.name for record in records("mine")] == ["s3", "s4"]


def test_a_method_without_a_swept_option_runs_once_without_it(small):
    result = call("run", "-m", *small, "method=finetune,er", "method.memory_size=12,24")
    assert result.code == 0
    assert list(result.statuses) == ["method=finetune", *(f"method=er method.memory_size={size}" for size in (12, 24))]
    assert "method.memory_size is not an option of method=finetune: run without it." in result.text
    assert {record.config["method"].get("memory_size") for record in records()} == {None, 12, 24}


@pytest.mark.parametrize(
    ("overrides", "section", "option", "expected"),
    [
        ("method=er,derpp method.memory_size=50", "method", "memory_size", [50, 50]),
        ("method=finetune,er,derpp,ncm,l2p method.memory_size=50", "method", "memory_size", [None, 50, 50, None, None]),
        ("method=glob(e*) method.memory_size=50", "method", "memory_size", [50, None, 50]),
        ("+method@addon=ewc,er addon.strength=1,2", "addon", "strength", [1, 2, None]),
        ("optimizer.momentum=0.1,0.2 optimizer=adam,sgd", "optimizer", "momentum", [None, 0.1, 0.2]),
        ("backbone=mlp,dinov2 backbone.lora_rank=4", "backbone", "lora_rank", [None, 4]),
        ("scenario=cil,dil scenario.shift=rotate", "scenario", "shift", [None, "rotate"]),
    ],
)
def test_an_option_applies_to_the_swept_choices_that_have_it(overrides, section, option, expected):
    jobs = Grid.of(overrides.split(), None).jobs()
    assert [getattr(job.settings, section).get(option) for job in jobs] == expected


def test_the_audit_takes_a_sweeps_arguments(monkeypatch):
    audited = []
    monkeypatch.setattr("mmcl_bench.audit.verdicts.audit", lambda settings: audited.append(settings.method) or [])
    assert call("audit", "method=finetune,er", "method.memory_size=7").code == 0
    assert [(method["name"], method.get("memory_size")) for method in audited] == [("finetune", None), ("er", 7)]


def test_wandb_groups():
    def groups(*overrides):
        return {job.settings.logger.get("group") for job in Grid.of(overrides, None).jobs()}

    (group,) = groups("seed=0,1", "method=er")
    assert groups("method=er", "seed=0,1", "hydra/launcher=joblib") == {group}
    assert groups("seed=0,1", "method=ewc").isdisjoint({group, None})
    assert groups("seed=0,1", "logger.group=mine") == {"mine"}
    assert groups("seed=0,1", "logger=csv") == {None}


def test_globs_cover_plugins_and_leave_out_shared_files():
    assert list(Grid.of(["method=glob(he*)", "seed=range(2)"], PLUGINS).points()) == [
        ("method=held", "seed=0"),
        ("method=held", "seed=1"),
    ]
    assert not [name for name in Grid.of(["backbone=glob(*)"], None).values("backbone") if name.startswith("_")]


def test_any_other_hydra_launcher_runs_the_planned_jobs(small):
    jobs = Grid.of([*small, "seed=0,1"], None).jobs()
    with Signals() as signals:
        through_hydra(jobs, signals, compose_raw(["hydra/launcher=basic"]))
    assert [job.outcome.metrics for job in jobs] == [record.metrics for record in records()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seed=0,1", "run_dir=one"], "2 jobs would share run_dir="),
        (["seed=0,1", "method=er", "method.memory_sise=5"], "Did you mean method.memory_size?"),
        (["method=er,ewcc"], "Did you mean ewc?"),
        (["method=finetune,er", "method.strength=1,10"], "Unknown key 'method.strength'"),
        (["method=finetune,er", "method.memory_sise=5"], "Did you mean method.memory_size?"),
        (["train.epochs=1,0"], "train.epochs=0"),
        (["optimizer.lr=interval(0,1)"], "mmcl-tune"),
        (["method=glob(zz*)"], "gives no values"),
        (["hydra/launcher=slurn"], "Did you mean slurm?"),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=0"], "would run nothing"),
    ],
)
def test_mistakes_end_the_sweep_before_any_job(arguments, message):
    result = call("run", "-m", *arguments)
    assert result.code == 1
    assert message in result.text
    assert len(result.text.splitlines()) == 1
    assert not Path("outputs").exists()


def test_slurm_is_named_when_it_is_missing_and_needs_no_dash_m(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = call("run", "hydra/launcher=slurm")
    assert result.code == 1
    assert "srun is not on PATH" in result.text


def test_help_and_mistakes_do_not_import_torch():
    script = """
import sys
from sweep_tools import call
for name in ("run", "tune", "fetch"):
    assert "joblib" in call(name, "seed=range(3)", "tune.trials=3", "--help").text
    assert "Did you mean" in call(name, "-m", "optimizer.lr=1,2", "train.epoch=1").text
print("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=PLUGINS.parent, capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr
