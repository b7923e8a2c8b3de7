"""Classifying by the nearest class mean."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Context


class ClassMeans(nn.Module):
    """Each class's sum of the model's normalised features."""

    sums: Tensor

    @torch.no_grad()
    def add(self, samples: Samples, context: Context) -> None:
        for batch in samples.chunks(context.batch_size):
            features = F.normalize(context.model.features(batch).float())
            if not hasattr(self, "sums"):
                self.register_buffer("sums", features.new_zeros(len(context.outline.class_names), features.shape[1]))
            self.sums.index_add_(0, batch.label, features)

    def clear(self) -> None:
        self._buffers.pop("sums", None)

    def cosines(self, features: Tensor) -> Tensor:
        cosines = F.normalize(features.float()) @ F.normalize(self.sums).T
        return cosines.masked_fill(~self.sums.any(1), -torch.inf)  # a class not yet seen has no mean
