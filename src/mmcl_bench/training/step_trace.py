"""Detection of the operations that a CUDA graph cannot replay."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmcl_bench.data.host_inputs import HostProgram

_COPIES = (torch.ops.aten.copy_, torch.ops.aten._to_copy)


class HostDependencyTracer(TorchDispatchMode):
    """Lists the operators that use a CPU tensor outside the step's `HostProgram`. A graph would freeze its value."""

    def __init__(self, program: HostProgram) -> None:
        super().__init__()
        self.program = program
        self.violations: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        if not self.program.is_running:
            tensors = [leaf for leaf in tree_leaves((args, kwargs, output)) if isinstance(leaf, Tensor)]
            on_host = [tensor for tensor in tensors if tensor.is_cpu and tensor.numel()]
            # Operators pass Python numbers, and attention its dropout seed, as 0-d CPU tensors.
            is_host_draw = torch.Tag.nondeterministic_seeded in func.tags and len(on_host) == len(tensors)
            if is_host_draw or any(tensor.ndim or func.overloadpacket in _COPIES for tensor in on_host):
                self.violations.append(f"{func} uses a CPU tensor")
        return output


@contextmanager
def detect_synchronization(violations: list[str]) -> Iterator[None]:
    """Append to `violations` the source line of each call inside that waits for the CUDA device."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    violations.extend(
        f"{warning.filename}:{warning.lineno} synchronizes"
        for warning in caught
        if "called a synchronizing" in str(warning.message)
    )
