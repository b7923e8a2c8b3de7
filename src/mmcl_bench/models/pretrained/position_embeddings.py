"""Resizes a vision transformer's position embeddings with an interpolation matrix that is computed once.

transformers calls bicubic `interpolate` in every step, and its backward pass has no deterministic CUDA kernel. The
interpolation is linear and separable, so two matrix products give the same values and keep the parameter's shape.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def precompute_interpolation(embeddings: Any, config: Any, image_size: int) -> None:
    """Make the `embeddings` module of a ViT, DINOv2, CLIP or SigLIP with this `config` take images of `image_size`."""
    source_side, target_side = config.image_size // config.patch_size, image_size // config.patch_size
    if source_side != target_side:
        matrix = F.interpolate(torch.eye(source_side)[None, None], (target_side, source_side), mode="bicubic")[0, 0]
        embeddings.register_buffer("interpolation_matrix", matrix, persistent=False)
        embeddings.interpolate_pos_encoding = partial(_interpolate, embeddings)


def _interpolate(embeddings: Any, tokens: Tensor, height: int, width: int) -> Tensor:
    is_parameter = hasattr(embeddings, "position_embeddings")  # CLIP and SigLIP have an nn.Embedding instead
    table = embeddings.position_embeddings[0] if is_parameter else embeddings.position_embedding.weight
    matrix = embeddings.interpolation_matrix
    target_side, source_side = matrix.shape
    class_token, grid = table[: -(source_side**2)], table[-(source_side**2) :]
    with torch.autocast(table.device.type, enabled=False):
        grid = matrix @ (matrix @ grid.reshape(source_side, -1)).view(target_side, source_side, -1)
    return torch.cat([class_token, grid.flatten(0, 1)])[None]
