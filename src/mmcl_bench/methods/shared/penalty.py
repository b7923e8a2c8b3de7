"""The penalty ½ Σ importance · (θ − anchor)², which EWC and its relatives share."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mmcl_bench.methods.shared.by_name import ByName

NO_BETTER_IN_CIL = (
    "cannot learn to tell apart classes that it never saw together, so it does little better than fine-tuning"
)


class QuadraticPenalty(nn.Module):
    """Any number of tasks are held as one quadratic, so a step costs the same at every task."""

    def __init__(self) -> None:
        super().__init__()
        self.importance, self.anchor = ByName(), ByName()

    def add(self, model: nn.Module, importances: Mapping[str, Tensor], online_decay: float | None = None) -> None:
        """Anchor the model's present weights.

        Offline, the new quadratic is added to the earlier ones; their sum is one about the importance-weighted mean of
        the anchors. Online, the earlier importance is decayed and everything is anchored at the present weights.
        """
        for name, new in importances.items():
            weights, old = model.get_parameter(name).detach(), self.importance.get(name)
            if old is None:
                total, anchor = new, weights.clone()
            elif online_decay is not None:
                total, anchor = online_decay * old + new, weights.clone()
            else:
                total = old + new
                anchor = self.anchor[name].lerp(weights, torch.where(total > 0, new / total, 1))
            self.importance[name], self.anchor[name] = total, anchor

    @torch.no_grad()
    def add_gradient(self, model: nn.Module, strength: float) -> None:
        """Add strength · importance · (θ − anchor) to `.grad`: several times cheaper than a term in the loss."""
        for name, parameter in model.named_parameters():
            # A parameter with no gradient is not stepped, so it needs no pulling back.
            if parameter.grad is not None and (importance := self.importance.get(name)) is not None:
                parameter.grad.addcmul_(importance, parameter - self.anchor[name], value=strength)
