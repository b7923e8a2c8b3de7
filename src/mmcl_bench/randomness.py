"""The global random streams are reseeded from the position in the run, so they never need saving."""

import random

import numpy as np
import torch

from mmcl_bench.hashing import derive_seed


def seed_torch(device: torch.device, seed: int, *purpose: str | int) -> None:
    # torch.manual_seed visits every kind of accelerator, which is too slow to do several times a step.
    value = derive_seed(seed, *purpose)
    torch.default_generator.manual_seed(value)
    if device.type != "cpu" and device.type != "meta":
        torch.get_device_module(device).manual_seed(value)


def seed_all(device: torch.device, seed: int, *purpose: str | int) -> None:
    """Python's and NumPy's streams too, so that a method may draw from any of them."""
    seed_torch(device, seed, *purpose)
    value = derive_seed(seed, *purpose)
    random.seed(value)
    np.random.seed(value % 2**32)
