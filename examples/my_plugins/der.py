"""Dark Experience Replay (Buzzega et al., 2020, arXiv:2004.07211).

L = L_task + strength · mean((logits now − logits when the sample was stored)²), on a reservoir of past samples.
"""

from torch import Tensor

from mmcl_bench.api import Memory, Method, Needs, Step


class DER(Method):
    needs = Needs(objectives=("classify",))

    def __init__(self, strength: float, memory_size: int) -> None:
        super().__init__()
        self.strength = strength
        self.memory = Memory(memory_size)

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        if not len(self.memory):
            return loss
        old = self.context.for_training(self.memory.draw(self.context.batch_size))
        logits = self.objective.output(self.model, old)
        return loss + self.strength * (logits - old.fields["logits"]).square().mean()

    def after_step(self, step: Step) -> None:
        if step.first_pass:
            logits = step.output[: len(step.raw)].detach()
            self.memory.offer(step.raw.with_fields(logits=logits))
