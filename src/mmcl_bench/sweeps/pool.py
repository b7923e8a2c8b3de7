"""`hydra/launcher=joblib`: several jobs at once on this machine."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from mmcl_bench.errors import UserError
from mmcl_bench.sweeps.job import Job, Outcome, perform_alone
from mmcl_bench.sweeps.shares import worker_environments
from mmcl_bench.sweeps.signals import Signals
from mmcl_bench.training.hangup import watch_parent

_POLL_SECONDS = 0.2
_IDLE_SECONDS = 30  # then a worker exits and frees its memory


class Pool:
    def __init__(self, n_jobs: int) -> None:
        if n_jobs == 0:
            raise UserError(
                "hydra.launcher.n_jobs=0 would run nothing. Give a number of workers, or -1 for all that fit."
            )
        self.n_jobs = n_jobs

    def __call__(self, jobs: Sequence[Job], signals: Signals) -> None:
        # Finished jobs count too, so that a repeated sweep resumes with the thread count that it began with.
        shares = worker_environments([job.settings for job in jobs], self.n_jobs, joblib.cpu_count(), _visible_gpus())
        waiting = deque(job for job in jobs if job.waiting)
        total, done = len(waiting), 0
        print(f"Running {total} jobs, {min(total, len(shares))} at a time.", flush=True)
        idle = deque(map(_Worker, shares))
        running: dict[Future[Outcome], tuple[Job, _Worker]] = {}
        while running or (waiting and not signals.received):
            while idle and waiting and not signals.received:
                job, worker = waiting.popleft(), idle.popleft()
                running[worker.executor.submit(perform_alone, job.settings, quiet=True)] = job, worker
            if signals.received:
                # TERM, because after a terminal's Ctrl-C a second INT would mean "do not wait for a checkpoint".
                for process in multiprocessing.active_children():
                    process.terminate()
            for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                job, worker = running.pop(future)
                try:
                    job.outcome = future.result()
                except BrokenProcessPool:
                    killed = Outcome(status="killed", reason="Its process died; perhaps memory ran out.")
                    job.outcome = Outcome(status="interrupted") if signals.received else killed
                    worker = _Worker(worker.environment)
                idle.appendleft(worker)
                done += 1
                print(f"[{done}/{total}] {job.label}: {job.outcome.status}", flush=True)
        for worker in idle:
            worker.executor.shutdown()


class _Worker:
    """An executor of its own, because one that loses a process kills all its others."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.executor = ProcessPoolExecutor(
            1,
            timeout=_IDLE_SECONDS,
            env=environment,
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
        )


def _initialize_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The first SIGTERM checkpoints the running job, and a later one ends the idle worker.
    watch_parent(parent_pid, partial(os.kill, os.getpid(), signal.SIGTERM))


def _visible_gpus() -> list[str]:
    import torch

    count, names = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return names.split(",")[:count] if names else [str(index) for index in range(count)]
