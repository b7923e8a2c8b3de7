"""Hard attention: gates on units that harden as a task is learned (Serrà et al., 2018, arXiv:1801.01423)."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from mmcl_bench.data.host_inputs import compute_on_host

_MAX_EMBEDDING, _MAX_EXPONENT = 6, 50


def annealed(get_progress: Callable[[], float], max_sharpness: float, device: torch.device) -> Tensor:
    """From 1 / max_sharpness, where every gate is half open, to max_sharpness, as the progress goes from 0 to 1."""
    lowest = 1 / max_sharpness
    return compute_on_host(lambda: torch.tensor(lowest + (max_sharpness - lowest) * get_progress()), device)


def gate(embedding: Tensor, sharpness: float | Tensor, max_sharpness: float) -> Tensor:
    """σ(sharpness · embedding), with the paper's compensated gradient, which annealing would otherwise distort."""
    embedding.data.clamp_(-_MAX_EMBEDDING, _MAX_EMBEDDING)
    fixed = embedding.detach()
    sharpened = (sharpness * fixed).clamp(-_MAX_EXPONENT, _MAX_EXPONENT)
    slope = max_sharpness * (sharpened.cosh() + 1) / (fixed.cosh() + 1)
    return (sharpness * fixed + slope * (embedding - fixed)).sigmoid()


def share_of_free_units(gates_and_claimed: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """The sparsity term: how much of what earlier tasks left free these gates take."""
    taken, free = torch.stack(
        [torch.stack([(a * ~claimed).sum(), (~claimed).sum()]) for a, claimed in gates_and_claimed]
    ).sum(0)
    return taken / free.clamp(min=1)
