"""Primal RAIL (Xu et al., 2024, arXiv:2406.18868): ridge regression beside a frozen dual encoder's zero-shot answer.

Where that answer is a class not yet learned, it stands. Otherwise ŷ = share · p_zero-shot + (1 − share) · ŷ_ridge.
"""

from typing import Annotated, cast

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Needs, Phase
from mmcl_bench.methods.shared.ridge import RandomRidge
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.objectives.classify import Classify

_AUTHORS_WIDTH = 15_000


class RAIL(Method):
    needs = Needs(objectives=("classify",), backbone="dual encoder")
    distributed = True
    learns_single_class_tasks = True

    def __init__(
        self, width: PositiveInt, ridge: PositiveFloat, zero_shot_share: Annotated[float, Field(ge=0, le=1)]
    ) -> None:
        super().__init__()
        self.ridge, self.zero_shot_share = ridge, zero_shot_share
        self.regression = RandomRidge(width)

    def phases(self, samples: Samples) -> list[Phase]:
        return []

    @torch.no_grad()
    def end_task(self, samples: Samples) -> None:
        features = torch.cat([self.model.features(batch) for batch in samples.chunks(self.context.batch_size)])
        classes = len(self.context.outline.class_names)
        self.regression.learn(self._scaled(features), samples.labels.to(features.device), classes, self.ridge)

    def predict(self, batch: Batch) -> Tensor:
        objective, seen = cast(Classify, self.objective), self.regression.seen
        features = self.model.features(batch)
        logits = cast(DualEncoder, self.model).logits(features).float()
        if objective.task_id_given and objective.eval_candidates == "seen":
            logits = logits.masked_fill(~objective.of_task[batch.task], -torch.inf)
        zero_shot = logits.softmax(1)
        fitted = self.regression(self._scaled(features)).masked_fill(~seen, 0)
        return torch.where(seen[logits.argmax(1), None], fitted.lerp(zero_shot, self.zero_shot_share), zero_shot)

    def _scaled(self, features: Tensor) -> Tensor:
        """The authors' projection has variance 1 / 3d. At their expansion's size, `ridge` means what it does there."""
        return features * (_AUTHORS_WIDTH / self.regression.width / (3 * features.shape[1])) ** 0.5
