"""Counting the floating-point operations in matrix products, convolutions and attention."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry


class FlopCounter(TorchDispatchMode):
    """Uses PyTorch's formulas. Its own counter also hooks every module, which breaks `torch.autograd.grad`."""

    total = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        if formula := flop_registry.get(func.overloadpacket):
            self.total += formula(*args, **(kwargs or {}), out_val=output)
        elif func.namespace == "mkldnn" and func.overloadpacket is torch.ops.mkldnn._linear_pointwise:
            self.total += 2 * args[0].numel() * args[1].shape[0]
        elif "flash_attention_for_cpu" in func.__name__:
            backward = "backward" in func.__name__
            query, key = args[backward : backward + 2]
            self.total += (10 if backward else 4) * query.numel() * key.shape[-2]
        return output
