"""`train.compile`: the encoders that train go through torch.compile, for the length of one fit."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch._dynamo.config
import torch._functorch.config
import torch._inductor.config

from mmcl_bench.errors import UserError
from mmcl_bench.models.base import Model


@contextmanager
def compiled(model: Model, mode: str | None) -> Iterator[None]:
    """Scoring and the hooks between fits stay eager: they bring other shapes, and copy or watch the layers.

    Every `mode` compiles alike. The CUDA graphs of `reduce-overhead` would invalidate the gradients that methods read,
    and the whole step is captured in any case.
    """
    if mode is None:
        yield
        return
    encoders = [encoder for encoder in model.encoders.values() if any(p.requires_grad for p in encoder.parameters())]
    for encoder in encoders:
        encoder.forward = torch.compile(encoder.forward, dynamic=False)
    try:
        with (
            torch._dynamo.config.patch(skip_nnmodule_hook_guards=False),  # methods add and remove hooks
            torch._functorch.config.patch(donated_buffer=False),  # and may go backward through a graph twice
            torch._inductor.config.patch(fallback_random=True),  # the same dropout as without compiling
        ):
            yield
    except torch._dynamo.exc.TorchDynamoException as error:
        raise UserError(f"torch.compile failed ({str(error).splitlines()[0]}). Leave train.compile unset.") from error
    finally:
        for encoder in encoders:
            del encoder.forward
