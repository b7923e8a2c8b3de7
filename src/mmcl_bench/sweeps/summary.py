"""The table of jobs that a sweep prints when it ends."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mmcl_bench.results.caveats import format_percent
from mmcl_bench.results.summary import plain_console
from mmcl_bench.sweeps.job import Job


def print_job_summary(jobs: Sequence[Job], metric: str) -> None:
    """Print each job's status, `metric` and run directory, then the caveats of the scores."""
    metrics = [metric]
    if metric == "average_accuracy" and any(job.outcome.unequal_test_sizes for job in jobs):
        metrics.append("final_accuracy")
    width = max(len("job"), *(len(job.label) for job in jobs))
    lines = ["", f"{'job':<{width}}  {'status':<11}  {'  '.join(metrics)}"]
    for job in jobs:
        outcome = job.outcome
        scores = [f"{format_percent(outcome.metrics.get(key)):>{len(key)}}" for key in metrics if outcome.succeeded]
        directory = str(job.settings.run_dir or "").removeprefix(f"{Path.cwd()}/")
        details = "  ".join(filter(None, [*scores, "collapsed" if outcome.collapsed else outcome.reason, directory]))
        lines.append(f"{job.label:<{width}}  {outcome.status:<11}  {details}")
    plain_console().print("\n".join([*lines, *_group_caveats(jobs)]))


def _group_caveats(jobs: Sequence[Job]) -> list[str]:
    """Return each caveat once, followed by the labels of its jobs unless it applies to every scored job."""
    labels_by_caveat = defaultdict(list)
    for job in jobs:
        for caveat in job.outcome.caveats:
            labels_by_caveat[caveat].append(job.label)
    scored_count = sum(job.outcome.succeeded for job in jobs)
    return [
        caveat if len(labels) == scored_count else f"{caveat} [{'; '.join(labels)}]"
        for caveat, labels in labels_by_caveat.items()
    ]
