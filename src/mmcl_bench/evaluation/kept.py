"""What a method keeps between tasks, wherever it keeps it."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from mmcl_bench.methods.base import Context


def kept_tensors(methods: Iterable[nn.Module], model: nn.Module) -> Iterator[Tensor]:
    """Every tensor and array that the methods can reach, in their state_dict or not, except the model's own."""
    seen = {id(item): item for item in (model, *model.parameters(), *model.buffers())}
    pending: list[object] = list(methods)
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, Context | type | ModuleType | FunctionType | MethodType):
            continue
        seen[id(item)] = item
        if isinstance(item, Tensor):
            yield item
        elif isinstance(item, np.ndarray):
            if item.dtype.kind in "biuf":
                yield torch.from_numpy(item.copy())
        elif isinstance(item, Mapping):
            pending.extend(item.values())
        elif isinstance(item, list | tuple | set | frozenset | deque):
            pending.extend(item)
        elif hasattr(item, "__dict__"):
            pending.extend(vars(item).values())


def kept_bytes(methods: Iterable[nn.Module], model: nn.Module) -> int:
    """By storage, since a view keeps all of its storage alive, and two views of it cost no more."""
    storages = [tensor.untyped_storage() for tensor in kept_tensors(methods, model)]
    sizes = {storage.data_ptr(): storage.nbytes() for storage in storages}
    for tensor in (*model.parameters(), *model.buffers()):
        sizes.pop(tensor.untyped_storage().data_ptr(), None)
    return sum(sizes.values())
