"""Running a list of jobs: plan each here, and launch those that still have work to do."""

from collections import Counter
from collections.abc import Sequence

from mmcl_bench.errors import UserError
from mmcl_bench.sweeps.job import Job, Outcome
from mmcl_bench.sweeps.launchers import Launcher
from mmcl_bench.sweeps.signals import Signals
from mmcl_bench.sweeps.summary import print_job_summary


def refuse_shared_run_dir(jobs: Sequence[Job]) -> None:
    run_dirs = {job.label: job.settings.run_dir for job in jobs}
    for run_dir, count in Counter(run_dirs.values()).items():
        if run_dir and count > 1:
            raise UserError(
                f"{count} jobs would share run_dir={run_dir}. Set output_root or hydra.sweep.dir instead, or give "
                "each its own, as in 'run_dir=outputs/seed${seed}'."
            )


def run_jobs(jobs: Sequence[Job], launcher: Launcher, metric: str = "average_accuracy") -> None:
    """Give each job its outcome and print them all. After a signal, raise RunInterrupted."""
    refuse_shared_run_dir(jobs)
    with Signals() as signals:
        with signals.interrupting():
            for job in jobs:
                _plan(job)
        # Jobs with one folder, such as a value that a search proposes twice, are one run.
        runs = {job.settings.run_dir: job for job in jobs if job.settings.run_dir}
        if any(job.waiting for job in runs.values()):
            launcher(list(runs.values()), signals)
        for job in jobs:
            if job.settings.run_dir:
                job.outcome = runs[job.settings.run_dir].outcome
        print_job_summary(jobs, metric)
        signals.check()


def require_success(jobs: Sequence[Job]) -> None:
    if missing := Counter(job.outcome.status for job in jobs if not job.outcome.succeeded):
        counts = ", ".join(f"{count} {status}" for status, count in missing.items())
        raise UserError(f"Jobs: {counts}, of {len(jobs)}. Repeating the command runs only what is unfinished.")


def _plan(job: Job) -> None:
    from mmcl_bench.training.callbacks.logging import log_finished_run
    from mmcl_bench.training.plan import make_plan
    from mmcl_bench.training.run_folder import finished_record

    try:
        plan = make_plan(job.settings)
        # Fixed now, so that a job that starts or restarts under edited source still finds its checkpoints.
        job.settings.run_dir = plan.run_dir
        if record := finished_record(plan):
            log_finished_run(plan, record, print)
            job.outcome = Outcome.from_record(record, "skipped")
    except UserError as error:
        job.outcome = Outcome(status="refused", reason=str(error))
    except Exception as error:
        job.outcome = Outcome.of_error(error)
