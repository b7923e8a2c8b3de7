"""Elastic Weight Consolidation (Kirkpatrick et al., 2017, arXiv:1612.00796; online: Schwarz et al., 2018).

L = L_task + (strength / 2) · Σ_i F_i (θ_i − θ*_i)², where F is the Fisher diagonal at the end of a task.
"""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import UserError
from mmcl_bench.methods.base import Method, Step
from mmcl_bench.methods.shared.importance import fisher_diagonal, importance_batch_size, is_small
from mmcl_bench.methods.shared.penalty import NO_BETTER_IN_CIL, QuadraticPenalty
from mmcl_bench.objectives.base import FisherKind


class EWC(Method):
    capturable = True
    distributed = True
    known_in_cil = f"EWC {NO_BETTER_IN_CIL}"

    def __init__(
        self,
        strength: NonNegativeFloat,
        fisher: Literal["auto"] | FisherKind = "auto",
        fisher_samples: PositiveInt | None = None,
        online: bool = False,
        decay: Annotated[float, Field(ge=0, le=1)] = 1.0,
    ) -> None:
        super().__init__()
        self.strength, self.fisher, self.fisher_samples = strength, fisher, fisher_samples
        self.online_decay = decay if online else None
        self.penalty = QuadraticPenalty()

    def grow(self) -> None:
        if self.fisher == "exact" and not self.objective.has_exact_fisher:
            raise UserError("Only classification has an exact Fisher. Use fisher=sampled or empirical.")

    def adjust_gradients(self, step: Step) -> None:
        self.penalty.add_gradient(self.model, self.strength)

    def end_task(self, samples: Samples) -> None:
        # The exact Fisher takes a backward pass for each class, which only a small dense model can afford.
        affordable: FisherKind = "exact" if is_small(self.model) and self.objective.has_exact_fisher else "sampled"
        kind = affordable if self.fisher == "auto" else self.fisher
        batch_size = importance_batch_size(self.context)
        fisher = fisher_diagonal(self.model, self.objective, samples, kind, batch_size, self.fisher_samples)
        self.penalty.add(self.model, fisher, self.online_decay)
