"""Picking a sample's task by the nearest k-means centre of its frozen features."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

_RESTARTS = 10


class Centres(nn.Module):
    """Each modality is clustered alone, so a sample is judged by the modalities that it has. Absent ones are zero."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def add(self, task: int, features: Mapping[str, Tensor]) -> None:
        from scipy.cluster.vq import kmeans

        for modality, rows in features.items():
            present = rows[rows.any(1)].cpu().numpy()
            # A task without the modality gets one centre, far from every unit vector.
            found = kmeans(present, min(self.count, len(present)), _RESTARTS)[0] if len(present) else 2 + 0 * rows[:1]
            self.register_buffer(f"{modality}_{task}", torch.as_tensor(found).to(rows))

    def nearest_task(self, features: Mapping[str, Tensor]) -> Tensor:
        """By the sum of absolute differences, as in the code of S-Prompts."""
        tasks = range(len(self._buffers) // len(features))
        return torch.stack([self._distance(task, features) for task in tasks], dim=1).argmin(1)

    def _distance(self, task: int, features: Mapping[str, Tensor]) -> Tensor:
        by_modality = [
            torch.cdist(rows, self.get_buffer(f"{modality}_{task}"), p=1).amin(1) * rows.any(1)
            for modality, rows in features.items()
        ]
        return torch.stack(by_modality).sum(0)
