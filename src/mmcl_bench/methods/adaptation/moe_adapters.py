"""MoE-Adapters (Yu et al., 2024, arXiv:2403.11549), on a frozen dual encoder.

Tasks share bottleneck experts, each through a router of its own, and the experts that a task used most are frozen after
it. At test, the task id selects the router. Without one, an autoencoder for each task selects it, or the plain model if
the sample is like no task.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, cast

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import UserError
from mmcl_bench.methods.adaptation.experts import Mixture, MixtureShape
from mmcl_bench.methods.adaptation.selector import NO_TASK, Selector
from mmcl_bench.methods.base import Method, Needs
from mmcl_bench.methods.shared.by_task import answer_by_task
from mmcl_bench.models.base import freeze, mark_reloadable
from mmcl_bench.models.pretrained.dual import DualEncoder


class MoEAdapters(Method):
    needs = Needs(objectives=("classify",), backbone="dual encoder")
    distributed = True
    capturable = True
    exclusive = True

    def __init__(
        self,
        experts: PositiveInt,
        top_k: PositiveInt,
        bottleneck: PositiveInt,
        dropout: Annotated[float, Field(ge=0, lt=1)],
        router_noise: bool,
        code_size: PositiveInt,
        coverage: Annotated[float, Field(ge=0, le=1)],
        use_task_id: bool,
    ) -> None:
        super().__init__()
        if top_k > experts:
            raise UserError(f"method.top_k={top_k} is more than method.experts={experts}. Lower it.")
        self.shape = MixtureShape(experts, top_k, bottleneck, dropout, router_noise)
        self.selector, self.use_task_id = Selector(code_size, coverage), use_task_id
        self.mixtures: Any = nn.ModuleList()  # here too, because a frozen model does not pass on its training mode

    def set_up(self) -> None:
        """Experts go in the blocks that the backbone would train, whose own weights freeze instead."""
        model = cast(DualEncoder, self.model)
        blocks = model.trained_blocks()
        if not blocks:
            raise UserError("moe_adapters puts its experts in the blocks that would train. Set backbone.frozen=false.")
        mark_reloadable(freeze(model))
        for block in blocks:
            # The experts read what the MLP's norm reads.
            mlp, block.layer_norm2 = nn.Sequential(block.layer_norm2, block.mlp), nn.Identity()
            block.mlp = Mixture(mlp, block.embed_dim, model.has_class_token, self.shape)
            self.mixtures.append(block.mlp)

    def grow(self) -> None:
        for mixture in self.mixtures:
            mixture.add_router()
        self.selector.grow()

    @property
    def routes_by_task_id(self) -> bool:
        return self.use_task_id and self.context.outline.task_id_given

    @torch.no_grad()
    def end_task(self, samples: Samples) -> None:
        if self.routes_by_task_id:
            return
        self.selector.fit_latest(torch.cat(list(map(self._plain_features, samples.chunks(self.context.batch_size)))))

    def route(self, batch: Batch) -> Tensor:
        if self.routes_by_task_id:
            return batch.task.masked_fill(batch.task > self.task, NO_TASK)
        return self.selector(self._plain_features(batch))

    def predict(self, batch: Batch) -> Tensor:
        if self.routes_by_task_id:
            return answer_by_task(batch, self._predict_for_task)
        with self._using(None):
            features = self.model.features(batch)
            logits = cast(DualEncoder, self.model).logits(features).float()
        tasks = self.selector(features)
        for task in set(tasks.tolist()) - {NO_TASK}:
            rows = (tasks == task).nonzero()[:, 0]
            logits[rows] = self._predict_for_task(task, batch.take(rows))
        return logits

    def _predict_for_task(self, task: int, batch: Batch) -> Tensor:
        """Use the router of `task`, or the plain model if that task is not learned yet."""
        with self._using(task if task <= self.task else None):
            return self.objective.predict(self.model, batch)

    def _plain_features(self, batch: Batch) -> Tensor:
        with self._using(None):
            return self.model.features(batch)

    @contextmanager
    def _using(self, router: int | None) -> Iterator[None]:
        try:
            for mixture in self.mixtures:
                mixture.active = router
            yield
        finally:
            for mixture in self.mixtures:
                mixture.active = self.task
