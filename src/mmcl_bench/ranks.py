"""Agreement between the processes of one distributed run. With one process, nothing here does any work."""

from collections.abc import Callable, Iterable
from typing import Any

import torch.distributed as dist
from torch import Tensor

from mmcl_bench.errors import UserError


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def index() -> int:
    return dist.get_rank() if count() > 1 else 0


def add_up(tensors: Iterable[Tensor]) -> None:
    """Replace each tensor by its sum over all ranks."""
    if count() > 1:
        for tensor in tensors:
            dist.all_reduce(tensor)


def copy_first(tensors: Iterable[Tensor]) -> None:
    """Replace each tensor by rank 0's."""
    if count() > 1:
        for tensor in tensors:
            dist.broadcast(tensor.detach(), src=0)


def gather[T](value: T) -> list[T]:
    """Every rank's value, in rank order."""
    values = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def on_first[T](work: Callable[[], T]) -> T:
    """Do the work on rank 0, and give every rank its result or its refusal."""
    if count() == 1:
        return work()
    outcome: list[Any] = [None]
    if index() == 0:
        try:
            outcome = [work()]
        except UserError as error:
            outcome = [error]
    dist.broadcast_object_list(outcome, src=0)
    if isinstance(outcome[0], UserError):
        raise outcome[0]
    return outcome[0]
