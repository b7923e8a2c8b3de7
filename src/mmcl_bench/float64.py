"""Double precision on accelerators that lack it."""

import torch


def get_float64_device(device: torch.device) -> torch.device:
    """Return `device`, or the CPU if `device` has no float64, as Apple's MPS has not."""
    return torch.device("cpu") if device.type == "mps" else device
