"""RanPAC: Random Projections and Pre-trained Models for Continual Learning (McDonnell et al., 2023).

https://arxiv.org/abs/2307.02251
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Needs, Phase
from mmcl_bench.methods.shared.ridge import RandomRidge


class RanPAC(Method):
    """Whatever the backbone lets train is adapted on the first task (phase 1). From then on the features are fixed,
    and a ridge regression on their random expansion is solved after each task (phase 2)."""

    needs = Needs(objectives=("classify",), backbone="pretrained")
    distributed = capturable = True
    learns_single_class_tasks = True

    def __init__(self, width: PositiveInt, ridge: PositiveFloat | None) -> None:
        super().__init__()
        self.head, self.ridge = RandomRidge(width), ridge

    def phases(self, samples: Samples) -> list[Phase]:
        adapts = self.task == 0 and any(parameter.requires_grad for parameter in self.model.encoders.parameters())
        return [Phase("train", samples)] * adapts

    @torch.no_grad()
    def end_task(self, samples: Samples) -> None:
        features = torch.cat([self.model.features(batch) for batch in samples.chunks(self.context.batch_size)])
        labels = samples.labels.to(features.device)
        self.head.learn(features, labels, len(self.context.outline.class_names), self.ridge)

    def predict(self, batch: Batch) -> Tensor:
        return self.head(self.model.features(batch))
