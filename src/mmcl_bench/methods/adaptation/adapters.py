"""A frozen backbone with an adapter and a head for each task (as in CLiMB: Srinivasan et al., 2022, arXiv:2206.09059).

A task's adapter is all that the backbone trains: its LoRA pairs, and any fusion module and heads.
"""

from typing import cast

from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.adaptation.lora import require_lora_layers
from mmcl_bench.methods.adaptation.snapshot import Snapshot
from mmcl_bench.methods.base import Method, Needs
from mmcl_bench.methods.shared.by_task import answer_by_task


class Adapters(Method):
    needs = Needs(task_id=True, backbone="pretrained")
    distributed = True
    capturable = True
    exclusive = True
    isolates_tasks = True

    def set_up(self) -> None:
        require_lora_layers(self.model)  # without any, each adapter would be a copy of the whole backbone
        self.untrained, self.learned = Snapshot(self.model), nn.ModuleList()

    def grow(self) -> None:
        self.untrained.copy_to(self.model)
        self.learned.append(Snapshot(self.model))

    def end_task(self, samples: Samples) -> None:
        self._adapter(self.task).copy_from(self.model)

    def predict(self, batch: Batch) -> Tensor | None:
        def answer(task: int, rows: Batch) -> Tensor:
            return self._adapter(task).standing_in(self.model, lambda: self.objective.predict(self.model, rows))

        return answer_by_task(batch, answer)

    def _adapter(self, task: int) -> Snapshot:
        return cast(Snapshot, self.learned[task]) if task < len(self.learned) else self.untrained
