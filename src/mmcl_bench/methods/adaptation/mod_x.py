"""Mod-X (Ni et al., 2023, arXiv:2305.07437): keeps the off-diagonal structure of the image-text cosine matrix M.

L = L_task + strength · KL(softmax M_old ‖ softmax M), over the rows of M and of Mᵀ that the old model got right.
"""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from mmcl_bench.methods.adaptation.snapshot import Snapshot, starts_trained
from mmcl_bench.methods.base import Method, Needs, Step
from mmcl_bench.models.modes import evaluating
from mmcl_bench.objectives.retrieve import find_matching_pairs


class ModX(Method):
    needs = Needs(objectives=("retrieve",))

    def __init__(self, strength: NonNegativeFloat) -> None:
        super().__init__()
        self.strength = strength

    def grow(self) -> None:
        self.old = Snapshot(self.model)

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        if self.strength == 0 or not (self.task > 0 or starts_trained(self.model)):
            return loss
        batch = step.batch
        with torch.no_grad(), evaluating(self.model):
            old_output = self.old.standing_in(self.model, lambda: self.objective.output(self.model, batch))
        matching = find_matching_pairs(batch, batch)
        return loss + self.strength * batch.mean(disorder(step.output, old_output, matching))


def disorder(new: Tensor, old: Tensor, matching: Tensor) -> Tensor:
    """For each pair of (image, text) embeddings. `matching` says which texts describe which images."""
    # The cosines have no temperature, so their changes are smaller than half precision can show.
    with torch.autocast(new.device.type, enabled=False):
        new, old = (torch.einsum("nsd,msd->snm", pairs, pairs.flip(1)) for pairs in (new, old))  # M and Mᵀ
    was_right = matching.expand_as(old).gather(2, old.argmax(2, keepdim=True))[..., 0]
    divergence = F.kl_div(new.log_softmax(2), old.log_softmax(2), reduction="none", log_target=True).sum(2)
    return (divergence * was_right).mean(0)
