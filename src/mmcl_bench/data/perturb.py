"""Strong changes to whole batches: CutMix, and the perturbations by which Rainbow Memory measures uncertainty."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.transfer import sent


def _uniform(like: Tensor) -> Tensor:
    return sent(torch.rand(len(like)), like.device)


def _rows(mask: Tensor, like: Tensor) -> Tensor:
    return mask.view(-1, *[1] * (like.ndim - 1))


def _box(like: Tensor, side: float) -> Tensor:
    """For each sample, a mask of `side` of the last two axes, about a random centre and clipped at the edges."""
    box = _rows(torch.ones(len(like), dtype=torch.bool, device=like.device), like)
    for axis in range(max(like.ndim - 2, 1), like.ndim):
        size = like.shape[axis]
        places = (torch.arange(size, device=like.device) + 0.5).view(-1, *[1] * (like.ndim - 1 - axis)) / size
        box = box & ((places - _rows(_uniform(like), like)).abs() < side / 2)
    return box


def _is_picture(modality: str, values: Tensor) -> bool:
    return modality == "image" and values.ndim == 4


def cutmix(batch: Batch, partners: Batch) -> tuple[Batch, Tensor]:
    """The batch with parts of the partners, and the partner's share of each sample: the mean over the modalities.

    A picture gets a box of the partner's. Any other modality is the partner's whole, with that box's probability.
    """
    area, inputs, shares, counted = float(torch.rand(())), {}, [], []
    for modality, own in batch.inputs.items():
        mine, theirs = batch.presence(modality), partners.presence(modality)
        taken = _box(own, area**0.5) if _is_picture(modality, own) else _rows(_uniform(own) < area, own)
        taken = taken & _rows(mine & theirs, own)
        inputs[modality] = torch.where(taken, partners.inputs[modality], own)
        shares.append(taken.flatten(1).float().mean(1))
        counted.append(mine)
    return replace(batch, inputs=inputs), torch.stack(shares).sum(0) / torch.stack(counted).sum(0).clamp(min=1)


def _rotate(images: Tensor, degrees: float) -> Tensor:
    """Each by its own angle, up to this much either way."""
    angles = torch.deg2rad((2 * _uniform(images) - 1) * degrees)
    cos, sin = angles.cos(), angles.sin()
    matrices = torch.stack([cos, -sin, 0 * cos, sin, cos, 0 * cos], dim=1).view(-1, 2, 3)
    return F.grid_sample(images.float(), F.affine_grid(matrices, list(images.shape), False), align_corners=False)


def _solarize(images: Tensor, threshold: int) -> Tensor:
    return torch.where(images >= threshold, 255 - images, images)


_CUTOUT_SIDES = (0.25, 0.5, 0.75, 1.0)
_OF_PICTURES = (
    partial(torch.flip, dims=[-1]),
    partial(torch.flip, dims=[-2]),
    *(partial(_rotate, degrees=degrees) for degrees in (45, 90)),
    *(partial(_solarize, threshold=threshold) for threshold in (0, 32, 64, 128)),  # at 0, it inverts
)


def perturbations(batch: Batch) -> Iterator[Batch]:
    """Twelve. Pictures get all; spectrograms and features only the four cutouts; tokens none."""
    for side in _CUTOUT_SIDES:
        arrays = {name: x for name, x in batch.inputs.items() if x.is_floating_point() or _is_picture(name, x)}
        yield replace(
            batch, inputs=batch.inputs | {name: x.masked_fill(_box(x, side), 0) for name, x in arrays.items()}
        )
    for change in _OF_PICTURES:
        yield replace(
            batch, inputs={name: change(x) if _is_picture(name, x) else x for name, x in batch.inputs.items()}
        )
