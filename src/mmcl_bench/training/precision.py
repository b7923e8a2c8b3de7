"""The choice of `trainer.precision=auto`, and mixed precision in evaluation."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from pytorch_lightning.plugins import Precision
from torch import Tensor, nn

from mmcl_bench.models.base import Encoder

_MIN_PARAMETER_COUNT = 5_000_000  # a smaller model's step is bound by kernel launches, and casts add more of them
_MIN_CUDA_CAPABILITY = (8, 0)  # older GPUs emulate bfloat16


def choose_precision(model: nn.Module, device: torch.device) -> str:
    """Return `bf16-mixed` for a large model on a GPU that computes in bfloat16, else `32-true`."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < _MIN_CUDA_CAPABILITY:
        return "32-true"
    layers = [layer for layer in model.modules() if not isinstance(layer, nn.Embedding)]
    parameter_count = sum(parameter.numel() for layer in layers for parameter in layer.parameters(recurse=False))
    return "bf16-mixed" if parameter_count >= _MIN_PARAMETER_COUNT else "32-true"


@contextmanager
def autocast_encoders(root: nn.Module, precision: Precision) -> Iterator[None]:
    """Run each encoder under `precision` and return float32 from it. Cosines and logits would tie in bfloat16."""
    contexts: list[AbstractContextManager[Any]] = []

    def enter_autocast(*_: Any) -> None:
        contexts.append(precision.forward_context())
        contexts[-1].__enter__()

    def exit_autocast(encoder: nn.Module, inputs: Any, output: Any) -> Any:
        contexts.pop().__exit__(None, None, None)
        return output.float() if isinstance(output, Tensor) else output

    with ExitStack() as hooks:
        for encoder in root.modules():
            if isinstance(encoder, Encoder):
                hooks.enter_context(encoder.register_forward_pre_hook(enter_autocast))
                hooks.enter_context(encoder.register_forward_hook(exit_autocast, always_call=True))
        yield
