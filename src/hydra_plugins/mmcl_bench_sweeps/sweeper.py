"""Hydra's grid syntax and `hydra.sweeper.params`, with jobs that are skipped, resumed and summarised."""

from collections.abc import Mapping

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class ResumingSweeper(Sweeper):
    config: DictConfig

    def __init__(self, params: Mapping[str, str] | None) -> None:
        self.params = [f"{key}={values}" for key, values in (params or {}).items()]

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.config = config

    def sweep(self, arguments: list[str]) -> None:
        # Imported late: every Hydra application imports this module.
        from mmcl_bench.cli.sweep import sweep

        sweep([*self.params, *arguments], self.config)
