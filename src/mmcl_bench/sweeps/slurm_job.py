"""What runs inside a SLURM job."""

import signal
import subprocess
import sys
from pathlib import Path
from typing import cast

import submitit

from mmcl_bench.config.settings import Settings
from mmcl_bench.files import write_atomically
from mmcl_bench.sweeps.job import perform_alone


def outcome_file(settings: Settings) -> Path:
    """How the run's latest SLURM job ended. A job that is killed outright leaves none."""
    return cast(Path, settings.run_dir) / ".slurm-outcome"


class SlurmRun(submitit.helpers.Checkpointable):
    """Checkpointable tells submitit that the same call may be requeued. The run finds its own checkpoint."""

    def __call__(self, settings: Settings) -> None:
        job = submitit.JobEnvironment()
        if job.global_rank > 0:
            perform_alone(settings, quiet=True)
            return  # a failing exit status could make srun kill the first task before it has reported
        outcome_file(settings).unlink(missing_ok=True)
        outcome = perform_alone(settings, quiet=False)
        write_atomically(outcome_file(settings), outcome.model_dump_json().encode())
        if outcome.status == "interrupted" and _is_running(job.job_id):
            signal.raise_signal(signal.Signals[f"SIG{job.USR_SIG}"])  # submitit counts time limits, and requeues
        if not outcome.succeeded:
            sys.exit(f"{outcome.status}. {outcome.reason}")


def _is_running(job_id: str) -> bool:
    """False once SLURM has cancelled or requeued the job itself.

    The signal cannot tell: TERM also opens a pre-emption's grace time, and a job that exits in it is not requeued.
    """
    state = subprocess.run(
        ["squeue", "--noheader", "--format=%T", f"--jobs={job_id}"], stdout=subprocess.PIPE, text=True
    )
    return state.stdout.strip() == "RUNNING"
