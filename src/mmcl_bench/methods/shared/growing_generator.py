"""DGM's generator, in which each task claims hidden units for good and new ones take their place."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcl_bench.models.base import freeze
from mmcl_bench.models.linear import Linear


class TaskUnits(nn.Module):
    """One task's new units in each layer, its gates on those and on all earlier units, and its output layer."""

    def __init__(self, inputs: int, claimed: Sequence[int], free: Sequence[int], outputs: int) -> None:
        super().__init__()
        widths = [inputs, *(old + new for old, new in zip(claimed, free, strict=True))]
        self.layers = nn.ModuleList(Linear(width, new) for width, new in zip(widths, free, strict=False))
        self.embeddings = nn.ParameterList(torch.zeros(width) for width in widths[1:])
        self.output = Linear(widths[-1], outputs)

    def is_claimed(self, depth: int) -> Tensor:
        """By an earlier task, for each unit that this one has a gate on."""
        embedding = self.embeddings[depth]
        new = len(cast(Linear, self.layers[depth]).weight)
        return torch.arange(len(embedding), device=embedding.device) < len(embedding) - new

    @torch.no_grad()
    def keep_open_units(self) -> None:
        """Drop the new units whose gates closed, and freeze the rest."""
        for depth, (layer, reader) in enumerate(pairwise(cast(list[Linear], [*self.layers, self.output]))):
            kept = self.is_claimed(depth) | (self.embeddings[depth] > 0)
            own = kept[-len(layer.weight) :]
            layer.weight.data, layer.bias.data = layer.weight[own], layer.bias[own]
            self.embeddings[depth].data, reader.weight.data = (
                self.embeddings[depth][kept],
                reader.weight[:, kept].contiguous(),
            )
        freeze(self)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        """How many units were claimed depends on the data, so replaying the growth cannot give the shapes."""
        for name, parameter in self.named_parameters():
            parameter.data = parameter.new_empty(state_dict[prefix + name].shape)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class GrowingGenerator(nn.Module):
    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.inputs, self.hidden, self.outputs = inputs, hidden, outputs
        self.tasks: list[TaskUnits] = cast(Any, nn.ModuleList())

    def add_task(self) -> None:
        """As many free units as the first task had."""
        claimed = [0] * len(self.hidden)
        if self.tasks:
            claimed = [len(embedding) for embedding in freeze(self.tasks[-1]).embeddings]
        self.tasks.append(TaskUnits(self.inputs, claimed, self.hidden, self.outputs))

    def forward(self, x: Tensor, task: int, gates: Sequence[Tensor] | None = None) -> Tensor:
        """Without `gates`, the task's are binary."""
        own = self.tasks[task]
        for depth, embedding in enumerate(own.embeddings):
            layers = [cast(Linear, self.tasks[k].layers[depth]) for k in range(task + 1)]
            # A claimed unit reads only the units that there were in its own task.
            x = torch.cat([layer(x[:, : layer.weight.shape[1]]) for layer in layers], dim=1)
            x = F.leaky_relu(x, 0.2) * (embedding > 0 if gates is None else gates[depth])
        return own.output(x)
