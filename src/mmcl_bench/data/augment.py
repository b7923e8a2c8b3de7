"""Augmentation of whole batches. Each sample gets its own draw, made on the CPU so that every device agrees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.host_inputs import compute_on_host


def _uniform(like: Tensor, count: int) -> Tensor:
    """`count` draws from [0, 1) for each sample, shaped to broadcast against it."""
    return compute_on_host(partial(torch.rand, count, len(like), *[1] * (like.ndim - 1)), like.device)


def crop(images: Tensor) -> Tensor:
    """Pad by an eighth of the side (4 pixels at 32) and cut a window of the original size."""
    count, channels, height, width = images.shape
    pad = max(height // 8, 1)
    top, left = (_uniform(images, 2) * (2 * pad + 1)).long().flatten(1)
    windows = F.pad(images, [pad] * 4).unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(count, device=images.device), :, top, left].view(count, channels, height, width)


def flip(images: Tensor) -> Tensor:
    return torch.where(_uniform(images, 1)[0] < 0.5, images.flip(-1), images)


def jitter(images: Tensor) -> Tensor:
    """Contrast and brightness, each by up to a fifth."""
    contrast, brightness = _uniform(images, 2) * 0.4 - 0.2
    return ((images - 127.5) * (1 + contrast) + 127.5 * (1 + brightness)).clamp(0, 255)


def time_mask(spectrograms: Tensor) -> Tensor:
    """Silence a run of up to a fifth of the frames."""
    frames = spectrograms.shape[-1]
    place, size = _uniform(spectrograms, 2)
    length = size * frames / 5
    offset = torch.arange(frames, device=spectrograms.device) - place * (frames - length)
    return spectrograms.masked_fill((offset >= 0) & (offset < length), 0)


AUGMENTATIONS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "crop": ("image", crop),
    "flip": ("image", flip),
    "jitter": ("image", jitter),
    "time_mask": ("audio", time_mask),
}


def augment(batch: Batch, names: Sequence[str]) -> Batch:
    inputs = dict(batch.inputs)
    for modality, function in (AUGMENTATIONS[name] for name in names):
        if modality in inputs:
            inputs[modality] = function(inputs[modality])
    return replace(batch, inputs=inputs)
