"""`hydra/launcher=slurm`: submitting jobs as one array, and waiting for them."""

import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from mmcl_bench.errors import RunInterrupted, UserError
from mmcl_bench.files import write_atomically
from mmcl_bench.sweeps.job import Job, Outcome
from mmcl_bench.sweeps.shares import THREAD_VARIABLES
from mmcl_bench.sweeps.signals import Signals
from mmcl_bench.sweeps.slurm_job import SlurmRun, outcome_file

_LONGEST_PAUSE_SECONDS = 60
_SHARED_OPTIONS = ("name", "timeout_min", "mem_gb", "nodes", "cpus_per_task", "gpus_per_node", "tasks_per_node")


class Cluster:
    def __init__(self, options: dict[str, Any]) -> None:
        if not shutil.which("srun"):
            raise UserError("SLURM's srun is not on PATH. Run this on a login node, or use hydra/launcher=joblib.")
        if options["signal_delay_s"] >= 60 * options["timeout_min"]:
            raise UserError(
                f"A job would be told to stop as it starts, {options['signal_delay_s']} s before its time limit. "
                "Raise hydra.launcher.timeout_min, or lower hydra.launcher.signal_delay_s."
            )
        self.executor = submitit.AutoExecutor(
            options.pop("submitit_folder"), cluster="slurm", slurm_max_num_timeout=options.pop("max_num_timeout")
        )
        # Not every cluster confines a job to its cores. A run divides these threads among its processes on the node.
        cpus = options["cpus_per_task"]
        threads = cpus * options["tasks_per_node"] if cpus else "$SLURM_CPUS_ON_NODE"
        options |= {
            "setup": [*(f"export {name}={threads}" for name in THREAD_VARIABLES), *(options["setup"] or [])],
            # Some versions of srun do not inherit this from the job.
            "srun_args": [f"--cpus-per-task={cpus}"] if cpus else [],
            "additional_parameters": {"requeue": True} | options["additional_parameters"],
            "stderr_to_stdout": True,
        }
        self.executor.update_parameters(
            **{key if key in _SHARED_OPTIONS else f"slurm_{key}": value for key, value in options.items()}
        )

    def __call__(self, jobs: Sequence[Job], signals: Signals) -> None:
        waiting = [job for job in jobs if job.waiting]
        if (queue := _queue()) is None:
            raise UserError("SLURM does not answer, so nothing was submitted. Try again when squeue works.")
        # A repeated command waits for the jobs that it submitted before.
        if new := [job for job in waiting if _job_id(job) not in queue]:
            self._submit(new)
        for job in waiting:
            job.outcome = Outcome(status="queued", reason=f"SLURM job {_job_id(job)}")
        arrays = " ".join(sorted({_job_id(job).partition("_")[0] for job in waiting}))
        print(
            f"Jobs: {len(new)} submitted, {len(waiting) - len(new)} in the queue already. "
            "See `squeue --me`, and slurm.log in each run's folder.\n"
            f"Ctrl-C stops only the waiting; `scancel {arrays}` stops the jobs.",
            flush=True,
        )
        with suppress(RunInterrupted), signals.interrupting():
            _wait(waiting)

    def _submit(self, jobs: Sequence[Job]) -> None:
        try:
            for job in jobs:
                _id_file(job).parent.mkdir(parents=True, exist_ok=True)
                outcome_file(job.settings).unlink(missing_ok=True)
            submitted = self.executor.map_array(SlurmRun(), [job.settings for job in jobs])
        except OSError as error:
            raise UserError(f"Cannot write to {error.filename}: {error.strerror}. Use another output_root.") from error
        except FailedJobError as error:
            reason = " ".join(str(error).split())
            raise UserError(f"SLURM refused the jobs ({reason}). Change the hydra.launcher.* settings.") from error
        for job, accepted in zip(jobs, submitted, strict=True):
            write_atomically(_id_file(job), accepted.job_id.encode())
            log = _id_file(job).with_name("slurm.log")
            log.unlink(missing_ok=True)
            log.symlink_to(accepted.paths.stdout)


def _wait(jobs: Sequence[Job]) -> None:
    """submitit would wait for ever for a cancelled job on a cluster without accounting, so this asks squeue."""
    left = {_job_id(job): job for job in jobs}
    gone: set[str] = set()
    started = time.monotonic()
    while left:
        time.sleep(min(1 + (time.monotonic() - started) / 20, _LONGEST_PAUSE_SECONDS))
        if (queue := _queue()) is None:
            continue
        gone_before, gone = gone, left.keys() - queue
        for job_id in sorted(gone):
            report = outcome_file(left[job_id].settings)
            if report.exists() or job_id in gone_before:  # a network file system may show the file late
                job = left.pop(job_id)
                lost = Outcome(status="killed", reason=f"SLURM job {job_id} was cancelled or died; see slurm.log.")
                job.outcome = Outcome.model_validate_json(report.read_bytes()) if report.exists() else lost
                print(f"[{len(jobs) - len(left)}/{len(jobs)}] {job.label}: {job.outcome.status}", flush=True)


def _queue() -> set[str] | None:
    """The user's jobs that have not ended; None if SLURM does not answer."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return None if listing.returncode else set(listing.stdout.split())


def _id_file(job: Job) -> Path:
    return outcome_file(job.settings).with_name(".slurm-job")


def _job_id(job: Job) -> str:
    return _id_file(job).read_text() if _id_file(job).exists() else ""
