"""The `tune.*` keys, and what may be searched."""

from collections.abc import Sequence
from typing import Annotated, Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from mmcl_bench.config.compose import explained, override_key
from mmcl_bench.errors import UserError, describe_invalid
from mmcl_bench.results.identity import is_incidental
from mmcl_bench.results.metrics import KEYS
from mmcl_bench.results.protocol import MEMORY_KEYS
from mmcl_bench.sweeps.grid import Grid

Seeds = Annotated[list[NonNegativeInt], Field(min_length=1)]

_FINAL_RUNS = 3
_PROTOCOL = ("dataset", "scenario", "eval", "missing", "experiment", "memory_budget")
_RESERVED = {
    "eval.split": "trials are scored on validation data, and the winner on test data",
    "run_dir": "each run gets a folder under output_root",
}


class TuneOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    trials: PositiveInt | None = None  # None: the whole grid
    at_once: PositiveInt = 4
    tasks: PositiveInt | None = None
    metric: str = "average_accuracy"
    trial_seeds: Seeds | None = None
    final_seeds: Seeds | None = None

    @staticmethod
    def of(overrides: Sequence[str]) -> "TuneOptions":
        values: dict[str, Any] = {}
        with explained([], None):
            for override in OverridesParser.create().parse_overrides(list(overrides)):
                value = list(override.sweep_iterator()) if override.is_discrete_sweep() else override.value()
                values[override.key_or_group.removeprefix("tune.")] = value
        if unknown := values.keys() - TuneOptions.model_fields.keys():
            raise UserError(f"Unknown key 'tune.{min(unknown)}'. There are: {', '.join(TuneOptions.model_fields)}.")
        try:
            options = TuneOptions.model_validate(values)
        except ValidationError as error:
            raise UserError(describe_invalid(error, "tune")) from error
        if options.metric not in KEYS:
            raise UserError(f"Unknown tune.metric {options.metric!r}. Choices: {', '.join(KEYS)}.")
        return options

    def seeds(self, seed: int) -> tuple[list[int], list[int]]:
        """Those of the trials, and the winner's."""
        trial = sorted(set(self.trial_seeds or [seed]))
        final = sorted(set(self.final_seeds or range(trial[-1] + 1, trial[-1] + 1 + _FINAL_RUNS)))
        if shared := set(trial) & set(final):
            raise UserError(f"The trials use seed {min(shared)}, so it is not fresh. Take it out of tune.final_seeds.")
        return trial, final


def check_space(grid: Grid) -> None:
    for key in map(override_key, [*grid.fixed, *grid.swept]):
        if key in _RESERVED:
            raise UserError(f"mmcl-tune sets {key} itself: {_RESERVED[key]}. Leave it out.")
    for key in map(override_key, grid.swept):
        if key == "seed":
            raise UserError(
                "A seed is not a hyperparameter. Use tune.trial_seeds=[0,1] to average each trial over several, and "
                "tune.final_seeds=[2,3,4] for the winner's."
            )
        if key == "method":
            raise UserError("Tune each method with a command of its own, then compare them with mmcl-report.")
        if key.partition(".")[0] in _PROTOCOL or key in MEMORY_KEYS:
            raise UserError(
                f"{key} decides what is measured, so the easiest value would win. Tune once for each value."
            )
        # The weights' location is outside the identity only because their content is in it.
        if is_incidental(key) and not key.endswith((".pretrained", ".revision")):
            raise UserError(f"{key} does not change a run's result. Give it one value.")
    if not grid.swept:
        raise UserError("There is nothing to search. Give a key several values, as in optimizer.lr=0.001,0.01.")
