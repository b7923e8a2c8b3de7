"""Hard Attention to the Task (Serrà et al., 2018, arXiv:1801.01423).

Each task learns a gate for each unit. A weight between two units that earlier tasks have claimed never changes again.
L = L_task + sparsity · (the share of the free units that this task takes).
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, cast

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Needs, Step
from mmcl_bench.methods.shared.by_name import ByName, trainable
from mmcl_bench.methods.shared.by_task import answer_by_task
from mmcl_bench.methods.shared.gates import annealed, gate, share_of_free_units
from mmcl_bench.methods.shared.layers import along, hooked, unit_axis, weight_layers
from mmcl_bench.methods.shared.masks import Hold, swapped
from mmcl_bench.models.fused import FusedModel


class HAT(Method):
    capturable = True
    needs = Needs(task_id=True, backbone="from scratch")
    isolates_tasks = exclusive = True

    def __init__(self, sparsity: NonNegativeFloat, max_sharpness: Annotated[float, Field(ge=1)]) -> None:
        super().__init__()
        self.sparsity, self.max_sharpness = sparsity, max_sharpness
        self.claimed_outputs, self.claimed_inputs, self.hold = ByName(), ByName(), Hold()
        self.gates, self.private = nn.ModuleList(), nn.ModuleList()  # a ByName for each task

    def set_up(self) -> None:
        shared = trainable(self.model).keys() - cast(FusedModel, self.model).head_parameters()
        self.layers = {name: layer for name, layer in weight_layers(self.model).items() if f"{name}.weight" in shared}
        # BatchNorm would undo a gate before it.
        norms = {a: b for a, b in pairwise(self.model.modules()) if hasattr(b, "running_mean")}
        self.sites = {name: norms.get(layer, layer) for name, layer in self.layers.items()}
        for name, layer in self.layers.items():
            self.claimed_outputs[name] = torch.zeros(layer.weight.shape[0], dtype=torch.bool)
            self.claimed_inputs[name] = torch.zeros(layer.weight.shape[1], dtype=torch.bool)

    def grow(self) -> None:
        self.embeddings = nn.ParameterList(torch.randn(len(layer.weight)) for layer in self.layers.values())
        self.gates.append(ByName())
        self.private.append(ByName())

    def _gated(self, gates: Mapping[str, Tensor]) -> AbstractContextManager[None]:
        return hooked(self.sites, lambda name, _, y: y * along(unit_axis(self.layers[name]), gates[name], y))

    def base_loss(self, step: Step) -> Tensor:
        sharpness = annealed(lambda: step.pass_progress, self.max_sharpness, step.batch.device)
        gates = {
            name: gate(e, sharpness, self.max_sharpness) for name, e in zip(self.layers, self.embeddings, strict=True)
        }
        with self._gated(gates):
            loss = super().base_loss(step)
        return loss + self.sparsity * share_of_free_units((a, self.claimed_outputs[name]) for name, a in gates.items())

    def adjust_gradients(self, step: Step) -> None:
        for name, layer in self.layers.items() if self.task else ():
            outputs, inputs = self.claimed_outputs[name], self.claimed_inputs[name]
            self.hold.add(layer.weight, along(0, outputs, layer.weight) & along(1, inputs, layer.weight))
            if layer.bias is not None:
                self.hold.add(layer.bias, outputs)

    def after_step(self, step: Step) -> None:
        self.hold.restore()

    @torch.no_grad()
    def end_task(self, samples: Samples) -> None:
        gates, private = cast(ByName, self.gates[-1]), cast(ByName, self.private[-1])
        for name, embedding in zip(self.layers, self.embeddings, strict=True):
            gates[name] = embedding > 0
        for name, inputs in self._live_inputs(next(samples.chunks(2)), gates).items():
            self.claimed_outputs[name] |= gates[name]
            self.claimed_inputs[name] |= inputs
        # Heads, norms and embedding tables have no gates, so each task keeps its own copy.
        for name, values in (trainable(self.model) | dict(self.model.named_buffers())).items():
            if name.rpartition(".")[0] not in self.layers:
                private[name] = values.detach().clone()

    def _live_inputs(self, batch: Batch, gates: ByName) -> dict[str, Tensor]:
        """For each layer that the task uses, the input units that are not closed, however the layers are wired.

        Open units are made to give NaN, which spreads to all that depends on them; closed ones give 0.
        """
        live: dict[str, Tensor] = {}

        def mark(name: str, _: Tensor, y: Tensor) -> Tensor:
            is_open = along(unit_axis(self.layers[name]), gates[name], y)
            return torch.zeros_like(y).masked_fill(is_open, torch.nan)

        def read(name: str, x: Tensor, _: Tensor) -> None:
            units = x.movedim(unit_axis(self.layers[name]), 0).flatten(1)
            live[name] = (units != 0).any(1) | live.get(name, False)

        inputs = {
            m: x if m == "text" else torch.full_like(x, torch.nan, dtype=torch.float32) for m, x in batch.inputs.items()
        }
        tables = {name: layer for name, layer in self.model.named_modules() if isinstance(layer, nn.Embedding)}
        with hooked(self.layers, read), hooked(self.sites, mark), hooked(tables, lambda _, __, y: y * torch.nan):
            self.objective.loss(self.objective.output(self.model, replace(batch, inputs=inputs)), batch)
        return live

    def predict(self, batch: Batch) -> Tensor:
        return answer_by_task(batch, self._answer)

    def _answer(self, task: int, batch: Batch) -> Tensor:
        if task >= len(self.gates):  # not learned yet, so no unit is closed to it
            return self.objective.predict(self.model, batch)
        gates, private = (dict(cast(ByName, kept[task]).items()) for kept in (self.gates, self.private))
        with self._gated(gates), swapped(self.model, private):
            return self.objective.predict(self.model, batch)
