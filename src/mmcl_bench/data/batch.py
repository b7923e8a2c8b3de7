"""A batch of samples in any number of modalities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from mmcl_bench.data.transfer import sent

_PARTS = ("inputs", "present", "fields")


@dataclass(frozen=True)
class Batch:
    """Every tensor has one row for each sample."""

    inputs: dict[str, Tensor]  # by modality; images are (N, C, H, W) from 0 to 255
    present: dict[str, Tensor] = field(default_factory=dict)  # a modality with no mask here is in every sample
    fields: dict[str, Tensor] = field(default_factory=dict)  # label, task, weight, and whatever a method attaches

    def __len__(self) -> int:
        return next(iter(self.inputs.values())).shape[0]

    @property
    def device(self) -> torch.device:
        return next(iter(self.inputs.values())).device

    @property
    def label(self) -> Tensor:
        return self.fields["label"]

    @property
    def task(self) -> Tensor:
        """Each sample's task. At test it is there only where the scenario gives it."""
        return self.fields["task"]

    def presence(self, modality: str) -> Tensor:
        """Whether each sample has the modality."""
        return _column(self, "present", modality)

    def with_fields(self, **fields: Tensor) -> "Batch":
        return replace(self, fields=self.fields | fields)

    def unlabelled(self, keep_task: bool) -> "Batch":
        return replace(self, fields={"task": self.task} if keep_task else {})

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(*({key: function(value) for key, value in getattr(self, part).items()} for part in _PARTS))

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda tensor: sent(tensor, device))

    def take(self, rows: Tensor) -> "Batch":
        rows = sent(rows, self.device)
        return self.map(lambda tensor: tensor.index_select(0, rows))

    def mean(self, values: Tensor) -> Tensor:
        """The mean of one value for each sample, under the samples' weights."""
        return (values * self.fields["weight"] if "weight" in self.fields else values).mean()

    def mix(self, other: "Batch", share: float | None = None) -> "Batch":
        """Both batches as one. `other` makes up `share` of every mean; by default, each sample counts the same."""
        if share is None:
            return concatenate([self, other])
        total = len(self) + len(other)
        return concatenate(
            [self._weighted((1 - share) * total / len(self)), other._weighted(share * total / len(other))]
        )

    def shard(self, rank: int, ranks: int) -> "Batch":
        """One rank's equal part, padded at weight 0, such that the ranks' means average to this batch's mean."""
        if ranks == 1:
            return self
        size = -(-len(self) // ranks)
        rows = torch.arange(rank * size, (rank + 1) * size, device=self.device)
        return self.take(rows % len(self))._weighted((rows < len(self)) * (size * ranks / len(self)))

    def _weighted(self, factor: float | Tensor) -> "Batch":
        return self.with_fields(weight=_column(self, "fields", "weight") * factor)

    def flat(self) -> dict[str, Tensor]:
        return {f"{part}:{key}": value for part in _PARTS for key, value in getattr(self, part).items()}

    @staticmethod
    def from_flat(tensors: Mapping[str, Tensor]) -> "Batch":
        parts: dict[str, dict[str, Tensor]] = {part: {} for part in _PARTS}
        for name, tensor in tensors.items():
            part, _, key = name.partition(":")
            parts[part][key] = tensor
        return Batch(**parts)


def concatenate(batches: Sequence[Batch]) -> Batch:
    """A modality that only some of the batches have is marked absent in the others."""
    keys = {part: {key: like for batch in batches for key, like in getattr(batch, part).items()} for part in _PARTS}
    keys["present"] |= {key: like for key, like in keys["inputs"].items() if any(key not in b.inputs for b in batches)}
    return Batch(
        *(
            {key: torch.cat([_column(batch, part, key, like) for batch in batches]) for key, like in keys[part].items()}
            for part in _PARTS
        )
    )


def _column(batch: Batch, part: str, key: str, like: Tensor | None = None) -> Tensor:
    """The batch's tensor, or what its absence means."""
    if (tensor := getattr(batch, part).get(key)) is not None:
        return tensor
    if part == "present":
        return torch.full((len(batch),), key in batch.inputs, device=batch.device)
    if like is None or key == "weight":
        return torch.ones(len(batch), device=batch.device)
    return like.new_zeros(len(batch), *like.shape[1:])
