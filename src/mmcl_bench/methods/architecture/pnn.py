"""Progressive Neural Networks (Rusu et al., 2016, arXiv:1606.04671).

Each task has a new column, whose layer i also reads layer i − 1 of the frozen earlier columns through an adapter:
h_i = f(W_i h_{i−1} + U_i σ(V_i α_i h_{i−1}^{earlier})).
"""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.methods.base import Method, Needs, Step
from mmcl_bench.methods.shared.by_task import answer_by_task
from mmcl_bench.methods.shared.layers import WeightLayer, hooked, reset_parameters, unit_axis, weight_layers
from mmcl_bench.methods.shared.teacher import frozen_copy
from mmcl_bench.models.base import Model, freeze
from mmcl_bench.models.linear import Linear


class _Adapter(nn.Module):
    def __init__(self, layer: WeightLayer, columns: int) -> None:
        super().__init__()
        self.axis, width = unit_axis(layer), layer.weight.shape[1]
        self.alpha = nn.Parameter(torch.full((columns,), 0.1))
        self.v = Linear(columns * width, width)
        self.u = deepcopy(layer)
        self.u.bias = None
        reset_parameters(self.u)

    def forward(self, earlier: list[Tensor]) -> Tensor:
        scaled = torch.cat([alpha * h.movedim(self.axis, -1) for alpha, h in zip(self.alpha, earlier, strict=True)], -1)
        return self.u(self.v(scaled).relu().movedim(-1, self.axis))


class PNN(Method):
    capturable = True
    needs = Needs(task_id=True, backbone="from scratch")
    isolates_tasks = exclusive = True

    def __init__(self) -> None:
        super().__init__()
        self.earlier, self.adapters = nn.ModuleList(), nn.ModuleList()  # the model itself is the newest column

    def set_up(self) -> None:
        self.linked = _linked_layers(self.model)

    def grow(self) -> None:
        if self.task > 0:
            self.earlier.append(frozen_copy(self.model))
            freeze(self.adapters[-1])
            for layer in self.model.modules():
                if hasattr(layer, "reset_parameters") and any(p.requires_grad for p in layer.parameters(recurse=False)):
                    reset_parameters(layer)
        layers = weight_layers(self.model)
        self.adapters.append(nn.ModuleList(_Adapter(layers[name], self.task) for name in self.linked if self.task))

    def base_loss(self, step: Step) -> Tensor:
        def forward(column: Model) -> Tensor:
            step.output = self.objective.output(column, step.batch)
            return step.batch.mean(self.objective.loss(step.output, step.batch))

        return self._through_columns(self.task, step.batch, forward)

    def predict(self, batch: Batch) -> Tensor:
        return answer_by_task(batch, self._answer)

    def _answer(self, task: int, batch: Batch) -> Tensor:
        if not self.adapters:
            return self.objective.predict(self.model, batch)
        # A task that is not learned yet is left to the newest column.
        return self._through_columns(task, batch, lambda column: self.objective.predict(column, batch))

    def _through_columns(self, task: int, batch: Batch, forward: Callable[[Model], Tensor]) -> Tensor:
        """Run each column up to the task's in turn, and return what that one gives."""
        inputs: dict[str, list[Tensor]] = defaultdict(list)  # to each linked layer, in each column so far

        def link(adapters: nn.Module, name: str, x: Tensor, y: Tensor) -> Tensor:
            earlier, inputs[name] = inputs[name], [*inputs[name], x]
            if not earlier:
                return y
            if len(x) < len(earlier[0]):  # an encoder in training skips the rows that lack its modality
                earlier = [h[batch.present[name.split(".")[1]]] for h in earlier]
            return y + cast(nn.ModuleList, adapters)[self.linked.index(name)](earlier)

        for column, adapters in zip([*self.earlier, self.model][: task + 1], self.adapters, strict=False):
            with hooked({name: column.get_submodule(name) for name in self.linked}, partial(link, adapters)):
                result = forward(cast(Model, column))
        return result


def _linked_layers(model: Model) -> list[str]:
    """All but those that read the raw input, and those of the decoder that run once for each token."""
    first = {
        next((m for m in encoder.modules() if isinstance(m, WeightLayer | nn.Embedding)), None)
        for encoder in model.encoders.values()
    }
    return [
        name
        for name, layer in weight_layers(model).items()
        if layer.weight.requires_grad and layer not in first and not name.startswith(("decoder.blocks", "decoder.head"))
    ]
