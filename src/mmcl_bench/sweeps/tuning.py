"""Trials on validation data, then the winner on fresh seeds and test data."""

from collections.abc import Sequence
from statistics import fmean

from mmcl_bench.errors import UserError
from mmcl_bench.results.caveats import format_percent
from mmcl_bench.sweeps.grid import Grid
from mmcl_bench.sweeps.job import Job
from mmcl_bench.sweeps.launchers import choose_launcher
from mmcl_bench.sweeps.search import Point, first_point, optimize
from mmcl_bench.sweeps.sweep import require_success, run_jobs
from mmcl_bench.sweeps.tune_options import TuneOptions, check_space


class Tuning:
    def __init__(self, grid: Grid, options: TuneOptions) -> None:
        """Checks the command line, without importing torch."""
        check_space(grid)
        self.grid, self.options = grid, options
        example = first_point(grid)
        self.settings = grid.job(example).settings
        self.trial_seeds, self.final_seeds = options.seeds(self.settings.seed)
        self.launcher = choose_launcher(grid, example, quiet=True)
        self.sign = -1 if options.metric.startswith("forgetting") else 1
        self.scores: dict[Point, float | None] = {}  # signed, so that higher is better
        self.collapsed_points: set[Point] = set()

    def run(self) -> None:
        grid, options = self.grid, self.options
        if options.trials:
            optimize(grid, self._try, options.trials, options.at_once, self.trial_seeds[0])
        else:
            self._try(list(grid.points()))
        winner, score = self._winner()
        jobs = [grid.job([*winner, f"seed={seed}"], ["eval.split=test"]) for seed in self.final_seeds]
        for job in jobs:
            job.settings.tuning = {
                "search": "tpe" if options.trials else "grid",
                "space": [override.input_line for override in grid.swept.values()],
                "trials": len(self.scores),
                "failed": list(self.scores.values()).count(None),
                "trial_seeds": self.trial_seeds,
                "tasks": options.tasks or "all",
                "metric": options.metric,
                "chosen": list(winner),
                "validation_score": round(score, 4),
            }
        print(f"\nChosen: {' '.join(winner)}. Running it on test data with fresh seeds.", flush=True)
        run_jobs(jobs, self.launcher, options.metric)
        require_success(jobs)

    def _try(self, points: Sequence[Point]) -> list[float | None]:
        trials = {point: [self._trial(point, seed) for seed in self.trial_seeds] for point in points}
        jobs = [job for repeats in trials.values() for job in repeats]
        run_jobs(jobs, self.launcher, self.options.metric)
        # A trial that was stopped says nothing about its settings, so no winner is chosen without it.
        if any(job.outcome.status in ("interrupted", "killed") for job in jobs):
            require_success(jobs)
        self.collapsed_points |= {
            point for point, repeats in trials.items() if any(job.outcome.collapsed for job in repeats)
        }
        self.scores |= {point: self._score(repeats) for point, repeats in trials.items()}
        return [self.scores[point] for point in points]

    def _trial(self, point: Point, seed: int) -> Job:
        limit = [f"scenario.limit={self.options.tasks}"] if self.options.tasks else []
        job = self.grid.job([*point, f"seed={seed}"], ["eval.split=validation", *limit])
        job.settings.output_root /= "trials"
        return job

    def _score(self, repeats: Sequence[Job]) -> float | None:
        # A collapsed run forgets nothing, so it would win on `forgetting` or `bwt`.
        if not all(job.outcome.succeeded and not job.outcome.collapsed for job in repeats):
            return None
        values = [value for job in repeats if (value := job.outcome.metrics[self.options.metric]) is not None]
        if len(values) < len(repeats):
            raise UserError(f"{self.options.metric} is undefined for these trials. Change tune.metric or tune.tasks.")
        return self.sign * fmean(values)

    def _winner(self) -> tuple[Point, float]:
        """Prints the ranking. Of equal trials, the earliest wins."""
        scored = [(point, score) for point, score in self.scores.items() if score is not None]
        ranking = [(point, self.sign * score) for point, score in sorted(scored, key=lambda item: -item[1])]
        if not ranking:
            condition = " without collapsing" if self.collapsed_points else ""
            raise UserError(f"No trial finished{condition}, so there is no winner. The reasons are above.")
        print(f"\n{self.options.metric} on validation data, best first")
        for point, score in [*ranking, *((point, None) for point, score in self.scores.items() if score is None)]:
            status = "collapsed" if point in self.collapsed_points else "failed"
            print(f"{status if score is None else format_percent(score):>9}  {' '.join(point)}")
        return ranking[0]
