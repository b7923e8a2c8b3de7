"""Changes to images that turn one data set into several domains."""

import math
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.records import Array
from mmcl_bench.data.transfer import sent
from mmcl_bench.hashing import derive_seed, digest, digest_files
from mmcl_bench.scenarios.stream import ImageShift, Part


def shifted(part: Part, shift: ImageShift, task: int) -> Part:
    """The part with a column of images that is this task's alone."""

    def apply(images: Array) -> Array:
        return shift(torch.from_numpy(images), torch.full((len(images),), task)).numpy()

    images = part.table.columns["image"]
    key = digest(images.digest, type(shift).__name__, shift.of_task(task), digest_files([Path(__file__)]))
    columns = part.table.columns | {"image": replace(images, digest=key, shift=apply)}
    return replace(part, table=replace(part.table, columns=columns))


class Permute(ImageShift):
    """A fixed shuffle of the pixels for each task, the same in every channel. The first task is left as it is."""

    def __init__(self, tasks: int, pixels: int, seed: int) -> None:
        generators = [torch.Generator().manual_seed(derive_seed(seed, "permute", task)) for task in range(1, tasks)]
        self.orders = torch.stack([torch.arange(pixels), *(torch.randperm(pixels, generator=g) for g in generators)])
        self._copies: dict[torch.device, Tensor] = {}

    def __call__(self, images: Tensor, tasks: Tensor) -> Tensor:
        pixels = images.flatten(2)
        return pixels.gather(2, self._orders_on(images.device)[tasks].unsqueeze(1).expand_as(pixels)).view_as(images)

    def of_task(self, task: int) -> object:
        return self.orders[task].tolist()

    def _orders_on(self, device: torch.device) -> Tensor:
        if device not in self._copies:
            self._copies[device] = sent(self.orders, device)
        return self._copies[device]


class Rotate(ImageShift):
    """Task t of T is turned anticlockwise by 180° · t / T, counting from 0."""

    def __init__(self, tasks: int) -> None:
        self.degrees = [180 * task / tasks for task in range(tasks)]
        angles = map(math.radians, self.degrees)
        self.axes = torch.tensor([[[math.cos(a), math.sin(a)], [-math.sin(a), math.cos(a)]] for a in angles])

    def __call__(self, images: Tensor, tasks: Tensor) -> Tensor:
        axes = sent(self.axes, images.device)
        # Under mixed precision affine_grid would round the coordinates; these operations are not autocast.
        side = torch.linspace(-1, 1, images.shape[-1], device=images.device)
        x_axis, y_axis = axes[tasks][:, :, None, None].unbind(1)
        grid = side[:, None] * x_axis + side[:, None, None] * y_axis
        return F.grid_sample(images.float(), grid, align_corners=True).round().to(images.dtype)

    def of_task(self, task: int) -> object:
        return self.degrees[task]
