"""Saving, restoring and fingerprinting a module's state."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mmcl_bench.errors import UserError


def state_without(module: nn.Module, left_out: Collection[Tensor]) -> dict[str, Any]:
    """The module's state, less these tensors under any name: a teacher shares them with the model."""
    skipped = set(map(id, left_out))
    state = module.state_dict(keep_vars=True)
    return {
        key: value.detach() if isinstance(value, Tensor) else value
        for key, value in state.items()
        if id(value) not in skipped
    }


def restore(module: nn.Module, state: Mapping[str, Any], left_out: Collection[Tensor]) -> None:
    """Load state, first adding or resizing the buffers that were added or resized before it was saved."""
    present = module.state_dict(keep_vars=True)
    try:
        for key, value in state.items():
            owner, _, name = key.rpartition(".")
            if name != "_extra_state" and not isinstance(present.get(key), nn.Parameter):
                module.get_submodule(owner).register_buffer(name, torch.empty_like(value))
        missing, unexpected = module.load_state_dict(state, strict=False)
        if odd := [*unexpected, *(set(missing) & state_without(module, left_out).keys())]:
            raise KeyError(odd[0])
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise UserError(
            f"The checkpoint does not fit the model and method ({' '.join(str(error).split())[:200]}). A method "
            "must add its modules and parameters in grow(). If the code has changed, use a new run_dir."
        ) from error


def sha256(state: Mapping[str, Any]) -> str:
    digest = hashlib.sha256()
    for key, value in sorted(state.items()):
        if isinstance(value, Tensor):
            digest.update(f"{key} {value.dtype} {list(value.shape)}".encode())
            digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        else:
            digest.update(f"{key} {value!r}".encode())
    return digest.hexdigest()
