"""What `hydra/launcher` chooses: where jobs run.

Hydra's joblib and SLURM launchers lose every job's result when one is killed, and pass on no signal. Their settings
are kept, and the libraries beneath them are driven directly.
"""

from collections.abc import Callable, Sequence
from functools import partial

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from mmcl_bench.config.compose import explained, resolve_key
from mmcl_bench.config.loader import RecipeLoader
from mmcl_bench.sweeps.grid import Grid
from mmcl_bench.sweeps.job import Job, perform, perform_alone
from mmcl_bench.sweeps.signals import Signals

Launcher = Callable[[Sequence[Job], Signals], None]  # gives the waiting jobs their outcomes


def choose_launcher(grid: Grid, point: Sequence[str], quiet: bool = False) -> Launcher:
    """`point` is any one job's share of the overrides."""
    config = grid.compose_config(point)
    with explained([], grid.config_dir):
        options = resolve_key(config, "hydra.launcher")
    match options.pop("_target_").rpartition(".")[2]:
        case "BasicLauncher":
            return partial(_in_turn, quiet=quiet)
        case "JoblibLauncher":
            from mmcl_bench.sweeps.pool import Pool

            return Pool(options["n_jobs"])
        case "SlurmLauncher":
            from mmcl_bench.sweeps.slurm import Cluster

            return Cluster(options)
    return partial(through_hydra, config=config)


def _in_turn(jobs: Sequence[Job], signals: Signals, quiet: bool) -> None:
    for number, job in enumerate(jobs, start=1):
        if job.waiting and not signals.received:
            print(f"[{number}/{len(jobs)}] {job.label}", flush=True)
            job.outcome = perform(job.settings, signals, quiet)


def through_hydra(jobs: Sequence[Job], signals: Signals, config: DictConfig) -> None:
    """Any other launcher plug-in, as it is."""
    waiting = [job for job in jobs if job.waiting]
    settings = [job.settings for job in waiting]
    context = HydraContext(RecipeLoader(None), Callbacks(config))
    launcher = Plugins.instance().instantiate_launcher(
        context, lambda _: perform_alone(settings[HydraConfig.get().job.num], quiet=False), config
    )
    with signals.interrupting():
        returns = launcher.launch([[] for _ in waiting], initial_job_idx=0)
    for job, returned in zip(waiting, returns, strict=True):
        job.outcome = returned.return_value
