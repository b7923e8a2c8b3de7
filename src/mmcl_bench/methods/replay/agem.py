"""Averaged Gradient Episodic Memory (Chaudhry et al., 2019, arXiv:1812.00420).

Where the gradient g opposes the memory's gradient r, it becomes g − (g·r / r·r) r.
"""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Step
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.methods.shared.selection import Selection, refill


class AGEM(Method):
    capturable = True
    distributed = True
    known_in_cil = (
        "A-GEM only constrains the gradient and never trains on its memory, so it is known to trail er by far"
    )

    def __init__(
        self,
        memory_size: NonNegativeInt,
        selection: Selection = "balanced",
        replay_batch_size: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.memory = Memory(memory_size)
        self.selection, self.replay_batch_size = selection, replay_batch_size

    def adjust_gradients(self, step: Step) -> None:
        if len(self.memory):
            replayed = self.memory.draw(self.replay_batch_size or self.context.batch_size)
            project(step.gradients(self.context.task_loss(replayed)))

    def end_task(self, samples: Samples) -> None:
        refill(self.memory, samples, self.selection, self.context)


@torch.no_grad()
def project(reference: dict[nn.Parameter, Tensor]) -> None:
    """Remove from the parameters' gradients the part that opposes `reference`."""
    pairs = []
    for parameter, r in reference.items():
        parameter.grad = torch.zeros_like(r) if parameter.grad is None else parameter.grad
        pairs.append((parameter.grad, r))
    g_dot_r, r_dot_r = torch.stack([torch.stack([(g * r).sum(), r.square().sum()]) for g, r in pairs]).sum(0)
    factor = torch.where(
        g_dot_r < 0, g_dot_r / r_dot_r.clamp(min=1e-30), 0
    )  # not an `if`, which would wait for the GPU
    for g, r in pairs:
        g.addcmul_(r, factor, value=-1)
