"""One memory budget for all the data that is resident on a device."""

from weakref import WeakValueDictionary

import torch
from torch import Tensor

_BUDGET_SHARE = 0.25
_OTHER_DEVICE_BYTES = 2**32  # assumed to be available on a device that does not report it

# By the id of the host tensor. A copy is released with the last set of samples that uses it.
_resident_copies: WeakValueDictionary[tuple[int, torch.device], Tensor] = WeakValueDictionary()


def make_resident(values: Tensor, device: torch.device) -> Tensor:
    """Return `values` on `device` if all resident data then fits in the budget, else `values` itself."""
    if device.type == "cpu":
        return values
    if (copy := _resident_copies.get((id(values), device))) is not None:
        return copy
    resident_bytes = sum(tensor.nbytes for (_, owner), tensor in _resident_copies.items() if owner == device)
    if resident_bytes + values.nbytes > _BUDGET_SHARE * (resident_bytes + _get_available_bytes(device)):
        return values
    _resident_copies[id(values), device] = copy = values.to(device)
    vars(copy)["host_values"] = values  # keeps the id in use
    return copy


def _get_available_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return _OTHER_DEVICE_BYTES
    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached_bytes
