"""A pretrained model's image preprocessing, on whole batches."""

import json
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcl_bench.errors import UserError
from mmcl_bench.models.pretrained.weights import Weights


class Pixels(nn.Module):
    """Resizes without cropping, as PIL's bicubic filter does, and normalises."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int, mean: Sequence[float], deviation: Sequence[float], patch: int = 1) -> None:
        super().__init__()
        if size % patch:
            raise UserError(f"backbone.image_size={size} must be a multiple of {patch} for this model.")
        self.size = size
        for name, values in {"mean": mean, "deviation": deviation}.items():
            self.register_buffer(name, 255 * torch.tensor(values).view(-1, 1, 1), persistent=False)

    @staticmethod
    def of(weights: Weights, size: int, patch: int) -> "Pixels":
        path = weights.directory / "preprocessor_config.json"
        weights.download_if_missing(path.name)
        try:
            config = json.loads(path.read_bytes())
            return Pixels(size, config["image_mean"], config["image_std"], patch)
        except (OSError, ValueError, KeyError) as error:
            raise UserError(
                f"{path} must give image_mean and image_std. Save the model's image processor there."
            ) from error

    def forward(self, images: Tensor) -> Tensor:
        images = images.float()
        if images.shape[-1] != self.size:
            images = F.interpolate(images, self.size, mode="bicubic", antialias=True).clamp(0, 255)
        return (images - self.mean) / self.deviation  # a grey image broadcasts to three channels
