"""The Python API, and everything that a plug-in needs to import."""

from collections.abc import Sequence
from pathlib import Path

from mmcl_bench.config.compose import compose
from mmcl_bench.data.batch import Batch
from mmcl_bench.data.host_inputs import compute_on_host
from mmcl_bench.data.records import Records, Shared
from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import RunInterrupted, UserError
from mmcl_bench.methods.base import Method, Needs, Phase, Step, Update
from mmcl_bench.methods.shared.importance import fisher_diagonal
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.methods.shared.penalty import QuadraticPenalty
from mmcl_bench.methods.shared.selection import refill
from mmcl_bench.methods.shared.teacher import frozen_copy
from mmcl_bench.models.base import Encoder, InputSpec, Model, freeze
from mmcl_bench.objectives.base import Distillation
from mmcl_bench.results.metrics import compute_metrics
from mmcl_bench.results.record import Record, load_record
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.preview import preview_and_execute
from mmcl_bench.training.trained import TrainedModel, load_model

__all__ = [
    "Batch", "Distillation", "Encoder", "InputSpec", "Memory", "Method", "Model", "Needs", "Phase", "QuadraticPenalty",
    "Record", "Records", "RunInterrupted", "Samples", "Shared", "Step", "TrainedModel", "Update", "UserError",
    "compute_metrics", "compute_on_host", "fisher_diagonal", "freeze", "frozen_copy", "load_model", "load_record",
    "refill", "run",
]  # fmt: skip


def run(overrides: Sequence[str] = (), config_dir: str | Path | None = None, quiet: bool = False) -> Record:
    """Start, resume or skip one run, as `mmcl-run` would with these overrides.

    With `dry_run=true` the record has its tasks but no scores, and is not saved.
    """
    if isinstance(overrides, str):
        raise UserError('Give the overrides as a list, such as ["method=ewc", "scenario=cil"].')
    return preview_and_execute(make_plan(compose(overrides, config_dir)), quiet=quiet)
