"""Dark Experience Replay++ (Buzzega et al., 2020, arXiv:2004.07211).

L = L_task + strength · ‖z′ − h(x′)‖² + label_strength · L_task(x″, y″), on two draws from a reservoir that stores each
sample with the logits z that the model gave it at the time.
"""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from mmcl_bench.methods.base import Method, Step
from mmcl_bench.methods.shared.memory import Memory


class DERpp(Method):
    capturable = True

    def __init__(
        self,
        memory_size: NonNegativeInt,
        strength: NonNegativeFloat,
        label_strength: NonNegativeFloat,
        replay_batch_size: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.memory, self.replay_batch_size = Memory(memory_size), replay_batch_size
        self.strength, self.label_strength = strength, label_strength

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        context, count = self.context, self.replay_batch_size or self.context.batch_size
        can_replay = len(self.memory) > 1  # one sample alone would break BatchNorm
        if can_replay and self.strength:
            batch = context.for_training(self.memory.draw(count))
            error = self.objective.response_error(self.objective.output(self.model, batch), batch)
            loss = loss + self.strength * batch.mean(error)
        if can_replay and self.label_strength:
            loss = loss + self.label_strength * context.task_loss(self.memory.draw(count))
        # Offered in every pass, so that the stored logits come from the whole course of training.
        with torch.no_grad():
            responses = self.objective.responses(step.output, step.batch)
            self.memory.offer(step.raw.with_fields(**{name: z[: len(step.raw)] for name, z in responses.items()}))
        return loss
