"""Detection of srun and torchrun, which start every process of a distributed run themselves."""

import os
import signal
from typing import Any

import torch
from lightning_fabric.plugins.environments import ClusterEnvironment, SLURMEnvironment, TorchElasticEnvironment

from mmcl_bench.errors import UserError


class SrunEnvironment(SLURMEnvironment):
    """Reads the layout from the job step, so that `--ntasks` needs no `--ntasks-per-node`."""

    def __init__(self) -> None:
        # The base class's constructor would refuse `--ntasks`.
        self.auto_requeue, self.requeue_signal = False, signal.SIGUSR1

    def world_size(self) -> int:
        return int(os.environ["SLURM_STEP_NUM_TASKS"])

    def local_rank(self) -> int:
        """Return the index of this process's device among those that it can see."""
        return 0 if _has_bound_gpu() else super().local_rank()

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """Accept any layout: `check_layout` has refused those that cannot run."""


def _has_bound_gpu() -> bool:
    """Return whether srun gave this task a GPU of its own, as `--gpus-per-task=1` does."""
    options = (os.environ.get(name, "") for name in ("SLURM_TRES_PER_TASK", "SLURM_TRES_BIND"))
    is_per_task = "SLURM_GPUS_PER_TASK" in os.environ or "SLURM_GPU_BIND" in os.environ
    return (is_per_task or any("gpu" in option for option in options)) and torch.cuda.device_count() == 1


def detect_launcher() -> ClusterEnvironment | None:
    """Return the environment of srun or torchrun, if one of them started several processes."""
    if TorchElasticEnvironment.detect() and int(os.environ["WORLD_SIZE"]) > 1:
        return TorchElasticEnvironment()
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        return SrunEnvironment()
    return None


def adapt_to_bound_gpus(trainer: dict[str, Any]) -> dict[str, Any]:
    """Return the `trainer` settings with each task as a node of one device, if each task sees only its own GPU."""
    launcher = detect_launcher()
    if not (isinstance(launcher, SrunEnvironment) and _has_bound_gpu()):
        return trainer
    devices, nodes = trainer.get("devices"), trainer.get("num_nodes") or 1
    processes = devices * nodes if isinstance(devices, int) and devices > 0 else launcher.world_size()
    return trainer | {"devices": 1, "num_nodes": processes}


def check_layout(launcher: ClusterEnvironment, processes: int, processes_per_node: int) -> None:
    """Raise UserError unless the launcher started `processes` processes, each with a device on its node."""
    if launcher.world_size() != processes:
        raise UserError(
            f"{launcher.world_size()} processes were started, but trainer.devices × trainer.num_nodes is {processes}. "
            "Set trainer.devices to the number of processes on each node."
        )
    # SLURM writes the task counts of the nodes as in "2(x3),1".
    counts = [int(entry.partition("(")[0]) for entry in os.environ.get("SLURM_STEP_TASKS_PER_NODE", "1").split(",")]
    if isinstance(launcher, SrunEnvironment) and not _has_bound_gpu() and max(counts) > processes_per_node:
        raise UserError(
            f"srun put {max(counts)} processes on one node, but trainer.devices is {processes_per_node}. "
            f"Add --ntasks-per-node={processes_per_node} to srun, or raise trainer.devices."
        )
