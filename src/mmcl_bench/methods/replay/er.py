"""Experience Replay (Chaudhry et al., 2019, arXiv:1902.10486): train on the current data and a small memory."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import UserError
from mmcl_bench.methods.base import Method, Step
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.methods.shared.selection import Selection, refill


class ER(Method):
    capturable = True
    distributed = True

    def __init__(
        self,
        memory_size: NonNegativeInt,
        selection: Literal["reservoir"] | Selection = "balanced",
        mixing: Literal["batch", "weighted", "union"] = "batch",
        replay_batch_size: PositiveInt | None = None,
        reserve_for_later_tasks: bool = False,
    ) -> None:
        super().__init__()
        if reserve_for_later_tasks and selection == "reservoir":
            raise UserError("A reservoir cannot reserve slots for later tasks. Choose another selection.")
        self.memory = Memory(memory_size)
        self.selection, self.mixing, self.replay_batch_size = selection, mixing, replay_batch_size
        self.reserve_for_later_tasks = reserve_for_later_tasks
        # A union is fixed for the whole task, so there the reservoir is filled at the task's end.
        self.fills_while_training = selection == "reservoir" and mixing != "union"

    def training_samples(self, samples: Samples) -> Samples:
        return samples + self.memory.samples if self.mixing == "union" and len(self.memory) else samples

    def extend_batch(self, batch: Batch) -> Batch:
        if self.mixing == "union" or not len(self.memory):
            return batch
        replayed = self.memory.draw(self.replay_batch_size or self.context.batch_size)
        return batch.mix(replayed, share=1 - 1 / (self.task + 1) if self.mixing == "weighted" else None)

    def after_step(self, step: Step) -> None:
        if self.fills_while_training and step.first_pass:  # each sample gets one chance, however many epochs
            self.memory.offer(step.raw)

    def end_task(self, samples: Samples) -> None:
        if self.selection != "reservoir":
            tasks = len(self.context.outline.tasks)
            size = self.memory.capacity * (self.task + 1) // tasks if self.reserve_for_later_tasks else None
            refill(self.memory, samples, self.selection, self.context, size)
        elif not self.fills_while_training:
            for batch in samples.chunks(self.context.batch_size):
                self.memory.offer(batch)
