"""The features behind a method's answers. They are read while it predicts, so its prompts and adapters count."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.evaluation.matrix import Predict
from mmcl_bench.models.base import Model
from mmcl_bench.scenarios.stream import Outline

FUSED = "fused"


@dataclass(frozen=True)
class FeatureReader:
    model: Model
    outline: Outline
    predict: Predict
    route: Predict | None = None
    copies: Sequence[Model] = ()  # that the method keeps, and may answer with in the model's place

    @torch.no_grad()
    def read(self, batches: Iterable[Batch], task: int) -> dict[str, Tensor]:
        """Unit vectors on the CPU, for each modality and for their fusion, with the samples taken as `task`'s.

        What the method does not compute for every batch as a whole is left out.
        """
        parts, places, count = [], [], 0
        for batch in batches:
            asked = self.as_of_task(batch, task)
            for rows in self._by_route(asked):
                parts.append(self._of_batch(asked.take(rows), task))
                places.append(count + rows)
            count += len(batch)
        order = torch.cat(places).argsort()
        names = [name for name in parts[0] if all(name in part for part in parts)]
        return {
            name: F.normalize(torch.cat([part[name].flatten(1).cpu() for part in parts]).double())[order]
            for name in names
        }

    def as_of_task(self, batch: Batch, task: int) -> Batch:
        numbered = batch.with_fields(task=torch.full((len(batch),), task, device=batch.device))
        return numbered.unlabelled(self.outline.task_id_given)

    def _by_route(self, batch: Batch) -> list[Tensor]:
        """A method that routes would split a batch that mixes routes."""
        if self.route is None or (routes := self.route(batch)) is None:
            return [torch.arange(len(batch))]
        return [(routes == route).nonzero()[:, 0].cpu() for route in routes.unique()]

    def _of_batch(self, batch: Batch, task: int) -> dict[str, Tensor]:
        if self.outline.tasks[task].objective == "retrieve":
            pairs = self.predict(batch)
            return {} if pairs is None else {"image": pairs[:, 0], "text": pairs[:, 1]}
        watched = [part for model in (*self.copies, self.model) for part in _parts(model, batch).items()]
        outputs: dict[nn.Module, Tensor] = {}
        with ExitStack() as hooks:
            for _, module in watched:
                hooks.enter_context(module.register_forward_hook(lambda own, _, out: outputs.update({own: out})))
            if self.predict(batch) is None:
                return {}
        # The model's own features come last, and so win over a copy's.
        return {name: outputs[module] for name, module in watched if len(outputs.get(module, ())) == len(batch)}


def _parts(model: Model, batch: Batch) -> dict[str, nn.Module]:
    parts = {name: encoder for name, encoder in model.encoders.items() if name in batch.inputs}
    return parts | ({FUSED: fusion} if isinstance(fusion := getattr(model, "fusion", None), nn.Module) else {})
