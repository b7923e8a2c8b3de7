"""Copying to a device without waiting for it."""

from contextvars import ContextVar

import torch
from torch import Tensor

keep_batches_on_host = ContextVar("keep_batches_on_host", default=False)  # set in prefetch threads


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A plain `.to` waits until a GPU has done all its queued work. Only the CPU and Apple's GPUs need that."""
    return tensor.to(device, non_blocking=device.type not in ("cpu", "mps"))
