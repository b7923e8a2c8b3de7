"""Telling which learned task a sample is from, if any, by how well each task's autoencoder rebuilds its features."""

import torch
from torch import Tensor, nn

from mmcl_bench.errors import UserError

NO_TASK = -1
_FOLDS = 5


class Selector(nn.Module):
    """Each autoencoder is linear, so its best weights have a closed form: the features' principal directions."""

    def __init__(self, code_size: int, coverage: float) -> None:
        super().__init__()
        self.code_size, self.coverage, self.autoencoders = code_size, coverage, nn.ModuleList()

    def grow(self) -> None:
        self.autoencoders.append(nn.Module())

    def fit_latest(self, features: Tensor) -> None:
        """Its threshold admits the share `coverage` of the task's samples, each judged by a fit that left it out."""
        if len(features) < 2:
            raise UserError("An autoencoder needs at least two training samples in each task. Use more data.")
        fold = (torch.randperm(len(features)) % _FOLDS).to(features.device)
        held_out = [_errors(features[fold == k], *self._fit(features[fold != k])) for k in fold.unique()]
        fitted = (*self._fit(features), torch.cat(held_out).quantile(self.coverage))
        for name, tensor in zip(("centre", "directions", "threshold"), fitted, strict=True):
            self.autoencoders[-1].register_buffer(name, tensor)

    def _fit(self, features: Tensor) -> tuple[Tensor, Tensor]:
        centre = features.mean(0)
        size = min(self.code_size, len(features) - 1, features.shape[1] // 2)  # a full code would rebuild anything
        directions = torch.linalg.svd(features - centre, full_matrices=False).Vh[:size]
        return centre, directions.clone(memory_format=torch.contiguous_format)

    def forward(self, features: Tensor) -> Tensor:
        """For each sample, the task with the least error of those that admit it, or NO_TASK."""
        admitted = []
        for autoencoder in self.autoencoders:
            centre, directions, threshold = autoencoder.buffers()
            errors = _errors(features, centre, directions)
            admitted.append(errors.masked_fill(errors > threshold, torch.inf))
        least, task = torch.stack(admitted).min(0)
        return task.masked_fill(least.isinf(), NO_TASK)


def _errors(features: Tensor, centre: Tensor, directions: Tensor) -> Tensor:
    centred = features - centre
    with torch.autocast(features.device.type, enabled=False):  # as the threshold was found
        return (centred - centred @ directions.T @ directions).square().sum(1)
