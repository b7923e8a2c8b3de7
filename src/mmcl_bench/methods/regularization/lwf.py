"""Learning without Forgetting (Li and Hoiem, 2016, arXiv:1606.09282).

L = L_task + strength · L_distil, between the previous model's old outputs and this one's, on the same new inputs.
"""

from functools import partial
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Step
from mmcl_bench.methods.shared.teacher import RecordedOutputs, frozen_copy
from mmcl_bench.objectives.base import Distillation


class LwF(Method):
    distributed = True
    capturable = True
    known_in_cil = "LwF sees no old samples, and from scratch is known to do little better than fine-tuning"
    known_in_dil = (
        "LwF distils the previous model on inputs of the new domain, where that model may be wrong, so under a large "
        "shift it can forget more than fine-tuning"
    )

    def __init__(
        self,
        strength: NonNegativeFloat,
        temperature: PositiveFloat = 2.0,
        distillation: Literal["cross_entropy", "l2"] = "cross_entropy",
        mixing: Literal["sum", "weighted"] = "sum",
        suppress_new_classes: bool = False,
        mean_over_classes: bool = False,
    ) -> None:
        super().__init__()
        self.strength, self.mixing = strength, mixing
        self.distillation = Distillation(distillation, temperature, suppress_new_classes, mean_over_classes)
        self.old_outputs = RecordedOutputs()

    def grow(self) -> None:
        if self.task > 0:
            self.teacher = frozen_copy(self.model)

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        if self.task == 0 or self.strength == 0:
            return loss
        old_output = self.old_outputs.of(step, partial(self.objective.output, self.teacher))
        drift = step.batch.mean(self.objective.distill(step.output, old_output, step.batch, self.distillation))
        if self.mixing == "weighted":
            return loss.lerp(self.strength * drift, 1 - 1 / (self.task + 1))
        return loss + self.strength * drift

    def step_kind(self, step: Step) -> bool:
        return self.old_outputs.serves(step)

    def end_task(self, samples: Samples) -> None:
        self.old_outputs.clear()
