"""`mmcl-run -m`, called by the sweeper plug-in."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from omegaconf import DictConfig, OmegaConf

from mmcl_bench.cli.job import run_and_show
from mmcl_bench.errors import UserError
from mmcl_bench.sweeps.grid import Grid
from mmcl_bench.sweeps.job import Job
from mmcl_bench.sweeps.launchers import choose_launcher
from mmcl_bench.sweeps.sweep import refuse_shared_run_dir, require_success, run_jobs
from mmcl_bench.training.startup import import_training


def sweep(overrides: Sequence[str], config: DictConfig) -> None:
    given = (Path(source.path) for source in config.hydra.runtime.config_sources if source.provider == "command-line")
    hydra_overrides = cast(list[str], OmegaConf.to_container(config.hydra.overrides.hydra, resolve=False))
    grid = Grid.of([*hydra_overrides, *overrides], next(given, None))
    jobs = grid.jobs()
    refuse_shared_run_dir(jobs)
    for line in grid.describe_absent_options():
        print(line, flush=True)
    if any(job.settings.dry_run for job in jobs):
        _dry_run(jobs)
        return
    launcher = choose_launcher(grid, next(grid.points()))
    import_training()
    run_jobs(jobs, launcher)
    require_success(jobs)


def _dry_run(jobs: Sequence[Job]) -> None:
    """Here, one after another: nothing is submitted."""
    if not all(job.settings.dry_run for job in jobs):
        raise UserError("dry_run applies to a whole sweep. Give it one value.")
    refused = 0
    for job in jobs:
        print(f"\n{job.label}", flush=True)
        try:
            run_and_show(job.settings)
        except UserError as error:
            refused += 1
            print(f"refused: {error}", flush=True)
    if refused:
        raise UserError(f"{refused} of {len(jobs)} jobs would be refused. The reasons are above.")
