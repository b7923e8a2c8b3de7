"""Gathering a stream's rows into batches, on the device when the data fits there."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby
from operator import add

import numpy as np
import torch
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.device_budget import make_resident
from mmcl_bench.data.records import Array
from mmcl_bench.data.samples import LentSamples, Samples
from mmcl_bench.data.table import Column, Table
from mmcl_bench.data.transfer import keep_batches_on_host, sent
from mmcl_bench.scenarios.shifts import shifted
from mmcl_bench.scenarios.stream import Outline, Part, Stream, Task
from mmcl_bench.scenarios.truth import Truth, hash_texts


@dataclass(frozen=True)
class Prepare:
    """Gives a modality's decoded items, or the answers, as the model takes them."""

    function: Callable[[str, Column], Array]
    encodes: Collection[str] = ()  # the modalities that it passes through a frozen encoder

    def __call__(self, modality: str, column: Column) -> Array:
        return self.function(modality, column)


class Feed:
    """One split of a stream. A column is prepared when a task first needs it."""

    def __init__(self, stream: Stream, parts: list[Part], prepare: Prepare, device: torch.device) -> None:
        self.parts, self.tasks, self.shift = parts, stream.outline.tasks, stream.shift
        self.prepare, self.device = prepare, device
        self._prepared: dict[tuple[int, str], Tensor] = {}
        self._resident: dict[int, Tensor] = {}  # by the id of the host tensor: the columns of the latest `lend`
        if stream.shift and "image" in prepare.encodes:  # features cannot be shifted, so the images are, once
            self.parts, self.shift = [shifted(part, stream.shift, task) for task, part in enumerate(parts)], None

    @staticmethod
    def of(table: Table, objective: str, prepare: Prepare, device: torch.device) -> "Feed":
        """A table outside any stream, as the one task 0."""
        parts = [Part(table, np.arange(len(table)))]
        outline = Outline([Task("", [], list(table.columns), objective)], [], False, {})
        return Feed(Stream(outline, parts, parts), parts, prepare, device)

    def with_parts(self, parts: list[Part]) -> "Feed":
        """Other rows for each task, without preparing any column again."""
        feed = copy(self)
        feed.parts = parts
        return feed

    @property
    def in_host_memory(self) -> bool:
        return all(values.is_cpu for values in self._resident.values())

    def lend(self, tasks: Iterable[int]) -> LentSamples:
        tasks = list(tasks)
        columns = {id(values): values for task in tasks for values in self._prepare_inputs(task).values()}
        self._resident = {key: copy for key, copy in self._resident.items() if key in columns}  # release others first
        self._resident = {key: make_resident(values, self.device) for key, values in columns.items()}
        by_table = groupby(tasks, key=lambda task: id(self.parts[task].table))
        whole: Samples = reduce(add, (self._of_one_table(list(group)) for _, group in by_table))
        return LentSamples(whole.take, whole.labels)

    def prepare_columns(self) -> None:
        for task in range(len(self.tasks)):
            self._prepare_inputs(task)

    def count_bytes(self, tasks: Iterable[int]) -> int:
        """Return the size of these tasks' labels and distinct input items, as the model takes them."""
        total, used = 0, defaultdict[Tensor, list[Array]](list)
        for task in tasks:
            part = self.parts[task]
            total += part.table.labels[part.rows].nbytes
            for modality, values in self._prepare_inputs(task).items():
                used[values].append(part.table.columns[modality].index[part.rows])
        for values, indices in used.items():
            total += values[0].nbytes * int((np.unique(np.concatenate(indices)) >= 0).sum())
        return total

    def _prepare_inputs(self, task: int) -> dict[str, Tensor]:
        columns = self.parts[task].table.columns
        return {
            name: self._values(name, column) for name, column in columns.items() if name in self.tasks[task].modalities
        }

    def truth(self, task: int) -> Truth:
        return Truth(self.parts[task].table.select(self.parts[task].rows))

    def _of_one_table(self, tasks: list[int]) -> Samples:
        table = self.parts[tasks[0]].table.select(np.concatenate([self.parts[task].rows for task in tasks]))
        task_of_row = np.repeat(tasks, [len(self.parts[task].rows) for task in tasks])
        items, values = {}, {}
        for modality, column in table.columns.items():
            in_task = np.array([modality in task.modalities for task in self.tasks])[task_of_row]
            if in_task.any():
                items[modality] = torch.from_numpy(np.where(in_task, column.index, -1))
                values[modality] = self._resident[id(self._values(modality, column))]
        fields = {"label": torch.from_numpy(table.labels), "task": torch.from_numpy(task_of_row)}
        if self.tasks[tasks[0]].objective == "retrieve":
            fields |= {"image": items["image"], "text": hash_texts(table.columns["text"])}
        if table.answers and self.tasks[tasks[0]].objective == "generate":
            fields["answer"] = self._values("answer", table.answers)[table.answers.index[:, 0]]
        masks = {modality: index >= 0 for modality, index in items.items() if (index < 0).any()}
        # A batch of item numbers, in place of the items.
        numbers = Batch({modality: index.clamp(min=0) for modality, index in items.items()}, masks, fields)
        resident = not any(tensor.is_cpu for tensor in values.values())
        return LentSamples(
            partial(self._gather, numbers.to(self.device) if resident else numbers, values), fields["label"]
        )

    def _values(self, name: str, column: Column) -> Tensor:
        key = id(column.values), column.digest
        if key not in self._prepared:
            self._prepared[key] = torch.from_numpy(self.prepare(name, column))
        return self._prepared[key]

    def _gather(self, numbers: Batch, values: dict[str, Tensor], positions: Tensor) -> Batch:
        chosen = numbers.take(positions)
        inputs = {
            name: values[name].index_select(0, sent(index, values[name].device))
            for name, index in chosen.inputs.items()
        }
        batch = Batch(inputs, chosen.present, chosen.fields)
        if self.device.type != "cpu" and not keep_batches_on_host.get():
            batch = batch.to(self.device)
        for modality, present in batch.present.items():
            batch.inputs[modality] *= present.view(-1, *[1] * (inputs[modality].ndim - 1))
        if self.shift and "image" in inputs:
            batch.inputs["image"] = self.shift(batch.inputs["image"], batch.task)
        return batch
