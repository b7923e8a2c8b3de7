"""A stream of tasks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from torch import Tensor

from mmcl_bench.data.load import Dataset
from mmcl_bench.data.names import in_natural_order
from mmcl_bench.data.records import NO_CLASS, Rows
from mmcl_bench.data.table import Table
from mmcl_bench.errors import UserError
from mmcl_bench.scenarios.answer_kinds import select_scorer
from mmcl_bench.scenarios.input_statistics import FeatureStatistics, add_feature_statistics, add_length_limits


class ImageShift(ABC):
    @abstractmethod
    def __call__(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Each image as its task shows it."""

    @abstractmethod
    def of_task(self, task: int) -> object:
        """Plain values that decide what it does to this task's images."""


@dataclass(frozen=True)
class Task:
    name: str
    classes: list[int]
    modalities: list[str]
    objective: str = "classify"
    scorer: str = "auto"  # of generated answers; `Scenario.build` resolves `auto`


@dataclass(frozen=True)
class Outline:
    """The metadata of a stream that a model is built from. Checkpoints store it."""

    tasks: list[Task]
    class_names: list[str]
    task_id_given: bool
    shapes: dict[str, list[int]]  # of one decoded item, by modality
    class_prompts: list[str] = field(default_factory=list)
    max_text_tokens: int = 0  # the most words and symbols in any text, to which all texts are padded
    max_answer_bytes: int = 0  # the UTF-8 length of the longest training answer
    feature_statistics: dict[str, FeatureStatistics] = field(default_factory=dict)  # by modality
    image_range: tuple[float, float] | None = None  # of 16-bit and float images, where inferred from the first task

    @property
    def objectives(self) -> set[str]:
        return {task.objective for task in self.tasks}


@dataclass(frozen=True)
class Part:
    """One task's rows in one split."""

    table: Table
    rows: Rows


@dataclass(frozen=True)
class Stream:
    outline: Outline
    train: list[Part]
    test: list[Part]
    shift: ImageShift | None = None

    def first(self, count: int | None) -> "Stream":
        outline = replace(self.outline, tasks=self.outline.tasks[:count])
        return replace(self, outline=outline, train=self.train[:count], test=self.test[:count])


class Scenario(ABC):
    task_id_given: ClassVar[bool] = False
    objectives: ClassVar[tuple[str, ...]] = ("classify",)  # that its tasks may have

    tasks: int | None

    @abstractmethod
    def divide(self, dataset: Dataset, seed: int) -> Stream:
        """One data set as several tasks."""

    def build(self, datasets: Sequence[Dataset], seed: int) -> Stream:
        stream = self.divide(datasets[0], seed) if len(datasets) == 1 else self.chain(datasets)
        for task, *parts in zip(stream.outline.tasks, stream.train, stream.test, strict=True):
            for purpose, part in zip(("training", "evaluation"), parts, strict=True):
                if not len(part.rows):
                    raise UserError(f"The task {task.name!r} has no {purpose} samples. Use fewer tasks or more data.")
        tasks = [
            replace(task, scorer=select_scorer(task.scorer, part.table, part.rows))
            for task, part in zip(stream.outline.tasks, stream.train, strict=True)
        ]
        stream = replace(stream, outline=replace(stream.outline, tasks=tasks))
        return add_feature_statistics(add_length_limits(stream))

    def chain(self, datasets: Sequence[Dataset]) -> Stream:
        """Each data set as one task, with classes of its own."""
        if self.tasks not in (None, len(datasets)):
            raise UserError(
                f"Each of the {len(datasets)} data sets is a task. Set scenario.tasks=null, or use scenario.limit."
            )
        tasks, train, test, offset = [], list[Part](), list[Part](), 0
        for dataset in datasets:
            for parts, table in ((train, dataset.train), (test, dataset.test)):
                labels = np.where(table.labels == NO_CLASS, NO_CLASS, table.labels + offset)
                parts.append(Part(replace(table, labels=labels), np.arange(len(table))))
            tasks.append(task_of(dataset, dataset.settings.name, classes_in(train[-1].table)))
            offset += len(dataset.train.class_names)
        return Stream(self.outline(tasks, datasets), train, test)

    def outline(self, tasks: list[Task], datasets: Sequence[Dataset]) -> Outline:
        shapes: dict[str, list[int]] = {}
        for modality, column in (item for dataset in datasets for item in dataset.train.columns.items()):
            if shapes.setdefault(modality, list(column.values.shape[1:])) != list(column.values.shape[1:]):
                raise UserError(f"The data sets' {modality} items differ in shape. Give them different names.")
        names = [name for dataset in datasets for name in dataset.train.class_names]
        return Outline(
            tasks, names, self.task_id_given, shapes, [text for dataset in datasets for text in dataset.prompts]
        )


def task_of(dataset: Dataset, name: str, classes: list[int]) -> Task:
    return Task(name, classes, list(dataset.train.columns), dataset.settings.objective, dataset.settings.scorer)


def given_tasks(dataset: Dataset) -> list[str]:
    """The names in the data's task column, if it has one."""
    return [] if dataset.train.tasks is None else in_natural_order(dataset.train.tasks.tolist())


def classes_in(table: Table) -> list[int]:
    return np.setdiff1d(table.labels, [NO_CLASS]).tolist()
