"""A mixture of bottleneck experts beside a transformer block's MLP, with a router for each task."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_SCALE, _LEAST_NOISE = 0.1, 0.01


@dataclass(frozen=True)
class MixtureShape:
    experts: int
    top_k: int
    bottleneck: int
    dropout: float
    router_noise: bool


class Expert(nn.Module):
    def __init__(self, width: int, bottleneck: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, bottleneck), nn.Linear(bottleneck, width)
        for weight in (self.down.bias, self.up.weight, self.up.bias):
            nn.init.zeros_(weight)


class Mixture(nn.Module):
    """mlp(x) + 0.1 · Σ_e gate_e · up_e(relu(down_e(x))), over the top k experts of each sample."""

    uses: Tensor  # of each expert, in this task's training

    def __init__(self, mlp: nn.Module, width: int, has_class_token: bool, shape: MixtureShape) -> None:
        super().__init__()
        self.mlp, self.width, self.has_class_token, self.shape = mlp, width, has_class_token, shape
        self.experts = nn.ModuleList(Expert(width, shape.bottleneck) for _ in range(shape.experts))
        self.routers = nn.ParameterList()
        self.active: int | None = None  # which router; None gives the plain block
        self.register_buffer("uses", torch.zeros(shape.experts))

    def add_router(self) -> None:
        """The last task's router freezes, and so do the experts that it used most."""
        if self.routers:
            self.set_extra_state(self.get_extra_state() + self.uses.topk(self.shape.top_k).indices.tolist())
        self.routers.requires_grad_(False)
        self.routers.append(nn.Parameter(torch.zeros(2, self.width, self.shape.experts)))  # for scores, and for noise
        self.active = len(self.routers) - 1
        self.uses.zero_()

    def get_extra_state(self) -> list[int]:
        """The frozen experts."""
        return [number for number, expert in enumerate(self.experts) if not next(expert.parameters()).requires_grad]

    def set_extra_state(self, state: list[int]) -> None:
        for number, expert in enumerate(self.experts):
            expert.requires_grad_(number not in state)

    def forward(self, x: Tensor) -> Tensor:
        if self.active is None:
            return self.mlp(x)
        scores, spread = (x[:, 0] if self.has_class_token else x.mean(1)) @ self.routers[self.active]
        if self.training and self.shape.router_noise:
            scores = scores + torch.randn_like(scores) * (F.softplus(spread) + _LEAST_NOISE)
        best, chosen = scores.topk(self.shape.top_k)
        if self.training:
            self.uses += F.one_hot(chosen, self.shape.experts).sum((0, 1))

        def of_chosen(name: str) -> Tensor:
            """Each sample gets its experts' weights, so that none has to be sorted to its experts on the host."""
            weights = torch.stack([expert.get_parameter(name) for expert in self.experts])
            return weights.index_select(0, chosen.flatten()).unflatten(0, chosen.shape)

        gates = best.softmax(1)
        hidden = torch.einsum("ntd,nkbd->ntkb", x, of_chosen("down.weight")) + of_chosen("down.bias")[:, None]
        hidden = F.dropout(hidden.relu(), self.shape.dropout, self.training) * gates[:, None, :, None]
        bias = torch.einsum("nk,nkd->nd", gates, of_chosen("up.bias"))[:, None]
        return self.mlp(x) + _SCALE * (torch.einsum("ntkb,nkdb->ntd", hidden, of_chosen("up.weight")) + bias)
