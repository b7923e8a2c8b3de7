"""Modality-dynamic task-incremental learning: each task has its own modalities, labels and objective."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, cycle
from typing import Annotated

from pydantic import Field, PositiveInt

from mmcl_bench.data.load import Dataset
from mmcl_bench.errors import UserError
from mmcl_bench.scenarios.class_splits import ClassOrder
from mmcl_bench.scenarios.incremental_classes import TaskIncremental
from mmcl_bench.scenarios.stream import Stream, given_tasks


class ModalityDynamic(TaskIncremental):
    objectives = ("classify", "retrieve", "generate")

    def __init__(
        self,
        tasks: PositiveInt | None,
        class_order: ClassOrder,
        modalities: list[Annotated[list[str], Field(min_length=1)]] | None,
    ) -> None:
        super().__init__(tasks or len(modalities or ()) or None, None, class_order)
        self.modalities = modalities

    def divide(self, dataset: Dataset, seed: int) -> Stream:
        """Split by class. Unless told otherwise, the tasks take each modality alone, then each combination."""
        known = list(dataset.train.columns)
        if len(known) < 2 or dataset.settings.objective != "classify":
            raise UserError(
                "One data set serves mdtil only if it has classes and two modalities. Use dataset=stream for several."
            )
        sets = self.modalities or [
            list(chosen) for size in range(len(known)) for chosen in combinations(known, size + 1)
        ]
        if unknown := {name for chosen in sets for name in chosen} - set(known):
            raise UserError(f"scenario.modalities names {min(unknown)!r}, but the data has: {', '.join(known)}.")
        stream = super().divide(dataset, seed)
        if given_tasks(dataset) and not self.modalities:  # each has whatever its own rows have
            sets = [
                [name for name in known if (part.table.columns[name].index[part.rows] >= 0).any()]
                for part in stream.train
            ]
        tasks = [
            replace(task, name=f"{task.name} by {' + '.join(chosen)}", modalities=chosen)
            for task, chosen in zip(stream.outline.tasks, cycle(sets))
        ]
        return replace(stream, outline=replace(stream.outline, tasks=tasks))

    def chain(self, datasets: Sequence[Dataset]) -> Stream:
        if self.modalities:
            raise UserError("In a stream, each part chooses its own modalities: set dataset.parts.NAME.modalities.")
        return super().chain(datasets)
