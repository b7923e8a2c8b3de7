"""A frozen copy of a model, to distil from, and its outputs."""

from collections.abc import Callable
from copy import deepcopy
from typing import cast

import torch
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.host_inputs import compute_on_host
from mmcl_bench.methods.base import Step
from mmcl_bench.models.base import freeze
from mmcl_bench.objectives.base import Output

_MOST_RECORDED_VALUES = 2**26


def frozen_copy[M: nn.Module](module: M) -> M:
    """Parameters that are frozen already are shared, not copied."""
    shared = {id(parameter): parameter for parameter in module.parameters() if not parameter.requires_grad}
    return freeze(deepcopy(module, shared))


class RecordedOutputs(nn.Module):
    """A teacher's logits for samples that never change are recorded in a phase's first pass, and then looked up."""

    logits: Tensor

    def serves(self, step: Step) -> bool:
        return not step.first_pass and hasattr(self, "logits")

    @torch.no_grad()
    def of(self, step: Step, teacher: Callable[[Batch], Output]) -> Output:
        positions = None
        if step.positions is not None and step.batch_is_as_drawn:
            positions = compute_on_host(lambda: cast(Tensor, step.positions), step.batch.device)
        if positions is not None and self.serves(step):
            return self.logits[positions]
        output = teacher(step.batch)
        if step.first_pass:
            self._record(step, positions, output)
        return output

    def clear(self) -> None:
        self._buffers.clear()

    def _record(self, step: Step, positions: Tensor | None, output: Output) -> None:
        """A step that cannot be recorded drops the record, so one that outlasts the first pass is whole."""
        are_logits = isinstance(output, Tensor) and output.ndim == 2
        if positions is None or not are_logits or step.samples * output.shape[1] > _MOST_RECORDED_VALUES:
            self.clear()
            return
        if step.index == 0:
            self.register_buffer("logits", output.new_zeros(step.samples, output.shape[1]))
        if hasattr(self, "logits"):
            self.logits[positions] = output
