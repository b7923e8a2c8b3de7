"""Which settings `mmcl-tune` tries: the whole grid, or what Optuna proposes within a budget."""

from collections.abc import Callable, Sequence

import optuna
from hydra.core.override_parser.types import IntervalSweep, Sweep
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from mmcl_bench.errors import UserError
from mmcl_bench.sweeps.grid import Grid

Point = tuple[str, ...]  # one override for each searched key
Objective = Callable[[Sequence[Point]], list[float | None]]  # higher is better; None for a failed trial


def optimize(grid: Grid, objective: Objective, trials: int, at_once: int, seed: int) -> None:
    """Nothing is stored: the sampler is seeded, so a repeated search proposes the same runs and skips them."""
    distributions = {key: _distribution(grid, key) for key in grid.swept}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    for start in range(0, trials, at_once):
        asked = [study.ask(distributions) for _ in range(min(at_once, trials - start))]
        points = [tuple(f"{key}={_text(grid, key, trial.params[key])}" for key in grid.swept) for trial in asked]
        for trial, score in zip(asked, objective(points), strict=True):
            # A failure counts as the worst score. Optuna ignores a trial marked as failed, and would return there.
            study.tell(trial, float("-inf") if score is None else score)


def first_point(grid: Grid) -> Point:
    """Some point of the space, to check the command line with."""
    lowest = {key: getattr(_distribution(grid, key), "low", 0) for key in grid.swept}
    return tuple(f"{key}={_text(grid, key, value)}" for key, value in lowest.items())


def _distribution(grid: Grid, key: str) -> BaseDistribution:
    """Over an interval's numbers, or else over positions in the list of values."""
    override = grid.swept[key]
    sweep = override.value()
    tags = sweep.tags if isinstance(sweep, Sweep) else set()
    if tags - ({"log"} if isinstance(sweep, IntervalSweep) else set()):
        raise UserError(f"{override.input_line}: the only tag is log, on an interval, as in tag(log,interval(1,100)).")
    if not isinstance(sweep, IntervalSweep):
        count = len(grid.values(key))
        return IntDistribution(0, count - 1) if override.is_range_sweep() else CategoricalDistribution(range(count))
    kind = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
    try:
        return kind(sweep.start, sweep.end, log="log" in tags)  # type: ignore[arg-type]
    except ValueError as error:
        raise UserError(f"{override.input_line}: put the lower end first, and keep it above 0 with log.") from error


def _text(grid: Grid, key: str, value: float) -> str:
    if not grid.swept[key].is_interval_sweep():
        return grid.values(key)[int(value)]
    return repr(float(f"{value:.4g}")) if isinstance(value, float) else str(value)  # few enough digits to retype
