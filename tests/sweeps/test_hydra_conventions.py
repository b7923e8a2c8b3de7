"""What a Hydra user expects: output directories, interpolations, several loggers and shell completion."""

import time
from pathlib import Path

import pytest
from sweep_tools import PLUGINS, call, records

from mmcl_bench.config.compose import compose
from mmcl_bench.errors import UserError
from mmcl_bench.sweeps.grid import Grid

LABEL = "extra.label=${method.name}-${hydra:runtime.choices.method}-${hydra:job.num}-${hydra.job.num}"


def test_a_single_run_is_saved_in_hydra_run_dir(small):
    result = call("run", *small, "method=er", LABEL, "hydra.run.dir=runs/${method.name}")
    assert result.code == 0, result.text
    [record] = records("runs")
    assert (record.run_dir.name, record.config["extra"]) == ("er", {"label": "er-er-0-0"})
    assert not Path("outputs").exists()


def test_a_sweep_is_saved_in_hydra_sweep_dir_and_subdir(small):
    sweep = ["-m", *small, "method=finetune,er", LABEL, "hydra.sweep.dir=runs", "hydra.sweep.subdir=${hydra.job.num}"]
    dry_run = call("run", *sweep, "dry_run=true")
    assert dry_run.code == 0, dry_run.text
    assert call("run", *sweep).code == 0
    labels = {record.run_dir.name: record.config["extra"]["label"] for record in records("runs")}
    assert labels == {"0": "finetune-finetune-0-0", "1": "er-er-1-1"}
    assert set(call("run", *sweep).statuses.values()) == {"skipped"}


def test_the_api_honours_hydra_run_dir_and_interpolations(run):
    record = run("hydra.run.dir=2024_01", LABEL)
    assert (record.run_dir, record.config["extra"]) == (Path.cwd() / "2024_01", {"label": "finetune-finetune-0-0"})


@pytest.mark.parametrize(
    ("overrides", "output_root", "run_dir"),
    [
        ("hydra.sweep.dir=a", "a", None),
        ("hydra.sweep.dir=${output_root}/a", "outputs/a", None),
        ("hydra.sweep.subdir=s${seed}", "outputs", "outputs/s4"),
        ("hydra.run.dir=r${seed}", "outputs", "r4"),
        ("hydra.run.dir=r hydra.sweep.dir=a", "a", None),
        ("hydra.sweep.dir=a hydra.sweep.subdir=${hydra:job.num} run_dir=${hydra:runtime.output_dir}", "outputs", "a/1"),
    ],
)
def test_directories_of_a_sweeps_second_job(overrides, output_root, run_dir):
    settings = Grid.of(["seed=3,4", *overrides.split()], None).jobs()[1].settings
    assert (settings.output_root, settings.run_dir) == (Path.cwd() / output_root, run_dir and Path.cwd() / run_dir)


def test_all_jobs_share_one_timestamp():
    grid = Grid.of(["seed=0,1", "hydra.sweep.dir=${now:%f}"], None)
    first = grid.job(["seed=0"])
    time.sleep(0.001)
    assert grid.job(["seed=1"]).settings.output_root == first.settings.output_root


def test_tuning_trials_cannot_share_hydra_run_dir(small):
    result = call("tune", *small, "optimizer.lr=0.1,0.01", "hydra.run.dir=one")
    assert result.code == 1 and "2 jobs would share run_dir=" in result.text


def test_a_hydra_run_dir_that_cannot_be_created_is_a_short_error():
    Path("file").touch()
    result = call("run", "hydra.run.dir=file/run")
    assert result == (1, "error: Cannot access file/run: Not a directory. Check hydra.run.dir.\n")


def test_two_different_run_directories_are_refused():
    with pytest.raises(UserError, match=r"run_dir and hydra\.run\.dir"):
        compose(["run_dir=a", "hydra.run.dir=b"])


@pytest.mark.parametrize("name", ["2024", "2024_01", "1.10", "1e3"])
def test_numeric_paths_keep_their_spelling(name):
    keys = ["dataset.path", "run_dir", "output_root", "data_root", "cache_dir"]
    settings = compose([f"{key}={name}" for key in keys])
    paths = {settings.dataset.path, settings.run_dir, settings.output_root, settings.data_root, settings.cache_dir}
    assert paths == {Path.cwd() / name}


def test_extra_holds_any_keys_and_shared_variables():
    settings = compose(["extra.rates.base=0.5", "+extra.note=first", "optimizer.lr=${extra.rates.base}"])
    assert (settings.extra, settings.optimizer["lr"]) == ({"rates": {"base": 0.5}, "note": "first"}, 0.5)
    assert [job.settings.seed for job in Grid.of(["extra.n=3,4", "seed=${extra.n}"], None).jobs()] == [3, 4]


def test_several_loggers_keep_their_own_options():
    single = {name: compose([f"logger={name}"]).logger for name in ("wandb", "csv")}
    expected = {"logger.wandb": single["wandb"] | {"project": "p", "tags": ["a"]}, "logger.csv": single["csv"]}
    assert compose(["logger=[wandb,csv]", "logger.project=p", "logger.wandb.tags=[a]"]).loggers == expected
    assert compose(["logger=[csv]"]).loggers == {"logger": single["csv"]}
    with pytest.raises(UserError, match=r"Did you mean logger\.project\?"):
        compose(["logger=[wandb,csv]", "logger.projct=p"])


def test_a_logger_that_extends_another_is_one_logger():
    Path("plugins/logger").mkdir(parents=True)
    Path("plugins/logger/team.yaml").write_text("defaults: [wandb, _self_]\nentity: team")
    expected = compose([]).logger | {"entity": "team"}
    assert compose(["logger=team"], "plugins").loggers == {"logger": expected}
    assert compose(["logger=[team,csv]"], "plugins").loggers["logger.team"] == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"--config-dir {PLUGINS} method=hel", "method=held"),
        (f"seed=1 --config-dir={PLUGINS} method=held method.trou", "method.trouble="),
        (f"-m seed=1,2 -cd {PLUGINS} method=hel", "method=held"),
        ("method=hel", ""),
        ("backbone=_", ""),
        ("--config-dir plug", ""),
    ],
)
def test_shell_completion_reads_the_config_dir(monkeypatch, line, expected):
    monkeypatch.setenv("COMP_LINE", f"mmcl-run {line}")
    result = call("run", "-sc", "query=bash")
    assert (result.code, result.text.strip()) == (0, expected)


def test_cfg_shows_a_recipes_values():
    result = call("run", "experiment=split_mnist", "method=ewc", "--cfg", "job", "--package", "method.fisher")
    assert result.text == "exact\n"


@pytest.mark.parametrize("flag", ["--hydra-help", "--info"])
def test_hydras_information_flags_work(flag):
    assert call("run", flag).code == 0


def test_hydras_basic_sweeper_runs_each_job(small):
    result = call("run", "-m", *small, "hydra/sweeper=basic", "seed=0,1", LABEL)
    assert result.code == 0, result.text
    assert [record.config["extra"]["label"][-3:] for record in records()] == ["0-0", "1-1"]
