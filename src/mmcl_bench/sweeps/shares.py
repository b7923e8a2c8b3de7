"""Sharing one machine's cores and GPUs among workers.

Through the environment, because `trainer.devices` is part of a run's identity and a share is not.
"""

from collections.abc import Sequence

from mmcl_bench.config.settings import Settings

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def worker_environments(runs: Sequence[Settings], n_jobs: int, cores: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """One for each worker. As in joblib, `n_jobs` of -1 is as many as fit, and -2 one fewer."""
    if all(run.trainer.get("accelerator") == "cpu" for run in runs):
        gpus = []
    devices = max(_device_count(run.trainer.get("devices"), len(gpus)) for run in runs)
    groups = [",".join(gpus[start : start + devices]) for start in range(0, len(gpus) - devices + 1, devices)]
    if n_jobs < 0:
        fitting = cores // (devices * max(run.threads or 1 for run in runs))
        n_jobs += 1 + (min(fitting, len(groups)) if gpus else fitting)
    workers = max(min(n_jobs, len(runs)), 1)
    threads = dict.fromkeys(THREAD_VARIABLES, str(max(cores // workers, 1)))
    return [
        threads | ({"CUDA_VISIBLE_DEVICES": groups[worker % len(groups)]} if groups else {})
        for worker in range(workers)
    ]


def _device_count(devices: object, gpus: int) -> int:
    """How many GPUs a run must see: enough for its highest index if it lists them, and all for `auto` or -1."""
    if isinstance(devices, list):
        return max((index + 1 for index in devices if isinstance(index, int) and index >= 0), default=1)
    return devices if isinstance(devices, int) and devices > 0 else max(gpus, 1)
