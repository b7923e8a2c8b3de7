"""Domain-incremental learning: the same kind of answer, with inputs that shift."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from mmcl_bench.data.load import Dataset
from mmcl_bench.data.records import Rows
from mmcl_bench.data.table import Table
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import derive_seed
from mmcl_bench.scenarios.class_splits import DEFAULT_TASKS, ClassOrder, ClassSplit, name_of_classes, rows_of_classes
from mmcl_bench.scenarios.shifts import Permute, Rotate
from mmcl_bench.scenarios.stream import ImageShift, Part, Scenario, Stream, classes_in, given_tasks, task_of


class DomainIncremental(Scenario):
    objectives: ClassVar[tuple[str, ...]] = ("classify", "retrieve")

    def __init__(
        self,
        tasks: PositiveInt | None,
        shift: Literal["auto", "domain", "rotate", "permute", "fold", "shard"],
        domain_order: list[str] | None,
        class_order: ClassOrder = "shuffled",
    ) -> None:
        self.tasks, self.class_order, self.shift, self.domain_order = tasks, class_order, shift, domain_order

    def divide(self, dataset: Dataset, seed: int) -> Stream:
        if (names := given_tasks(dataset)) and self.shift == "auto":
            return self._by_name(dataset, names, lambda table: table.tasks)
        train = dataset.train
        suits = {
            "domain": (bool((train.domains != "").all()), "a domain for every row"),
            "rotate": ("image" in train.columns, "images"),
            "permute": ("image" in train.columns, "images"),
            "fold": (bool(train.class_names), "classes"),
            "shard": (True, ""),
        }
        preferred = ("domain", "rotate", "fold") if train.class_names else ("domain", "shard")
        shift = next(name for name in preferred if suits[name][0]) if self.shift == "auto" else self.shift
        if not suits[shift][0]:
            others = " or ".join(name for name, (possible, _) in suits.items() if possible)
            raise UserError(f"scenario.shift={shift} needs data with {suits[shift][1]}. Use {others}.")
        if self.domain_order and shift != "domain":
            raise UserError("scenario.domain_order needs data with domains, and scenario.shift=domain.")
        if shift in ("domain", "fold", "shard"):
            return {"domain": self._by_domain, "fold": self._by_folding, "shard": self._by_shard}[shift](dataset, seed)
        count = self.tasks or DEFAULT_TASKS
        change: ImageShift
        if shift == "rotate":
            change = rotate = Rotate(count)
            names = [f"{degrees:.0f}°" for degrees in rotate.degrees]
        else:
            change = Permute(count, train.columns["image"].values[0, 0].size, seed)
            names = ["original", *(f"permutation {k}" for k in range(1, count))]
        return replace(self._stream(dataset, names, lambda table: [np.arange(len(table))] * count), shift=change)

    def chain(self, datasets: Sequence[Dataset]) -> Stream:
        if any(dataset.train.class_names for dataset in datasets):
            raise UserError("The data sets of a stream have classes of their own. Use scenario=cil, til or mdtil.")
        if self.shift != "auto" or self.domain_order:
            raise UserError("In a stream each data set is a domain, so shift and domain_order do not apply.")
        return super().chain(datasets)

    def _stream(self, dataset: Dataset, names: list[str], rows_by_task: Callable[[Table], list[Rows]]) -> Stream:
        train, test = ([Part(table, rows) for rows in rows_by_task(table)] for table in (dataset.train, dataset.test))
        return Stream(
            self.outline([task_of(dataset, name, classes_in(dataset.train)) for name in names], [dataset]), train, test
        )

    def _by_domain(self, dataset: Dataset, seed: int) -> Stream:
        return self._by_name(dataset, np.unique(dataset.train.domains).tolist(), lambda table: table.domains)

    def _by_name(self, dataset: Dataset, known: list[str], column: Callable[[Table], Any]) -> Stream:
        order = self.domain_order or known
        if not set(order) <= set(known) or len(set(order)) < len(order):
            raise UserError(f"scenario.domain_order must name each domain at most once, from: {', '.join(known)}.")
        if (self.tasks or 0) > len(order):
            raise UserError(
                f"scenario.tasks={self.tasks} is more than the {len(order)} domains. Use at most {len(order)}."
            )
        parts = np.array_split(np.array(order), self.tasks or len(order))
        names = [", ".join(part) for part in parts]
        stream = self._stream(
            dataset, names, lambda table: [np.flatnonzero(np.isin(column(table), part)) for part in parts]
        )
        # As in CORe50, the test domains may be held out of training. Then they are every task's test set.
        held_out_rows = np.flatnonzero(~np.isin(column(dataset.test), known))
        if len(held_out_rows) and not all(len(part.rows) for part in stream.test):
            return replace(stream, test=[Part(dataset.test, held_out_rows)] * len(parts))
        return stream

    def _by_shard(self, dataset: Dataset, seed: int) -> Stream:
        """Equal random parts, each with whole images."""
        count = self.tasks or DEFAULT_TASKS

        def shards(table: Table) -> list[Rows]:
            groups = table.groups()
            shard_of_group = np.random.default_rng(derive_seed(seed, "shards")).permutation(groups.max() + 1) % count
            return [np.flatnonzero(shard_of_group[groups] == shard) for shard in range(count)]

        return self._stream(dataset, [f"shard {k + 1}" for k in range(count)], shards)

    def _by_folding(self, dataset: Dataset, seed: int) -> Stream:
        """Split by class, then call each task's k-th class k."""
        classes = ClassSplit(self.tasks, None, self.class_order).deal(dataset.train, seed)
        if len(classes[0]) != len(classes[-1]) or len(classes[0]) < 2:
            raise UserError(
                "scenario.shift=fold needs equally many classes, two or more, in every task. Change scenario.tasks."
            )
        folded = np.zeros(len(dataset.train.class_names), np.int64)
        folded[classes] = np.arange(len(classes[0]))
        names = [name_of_classes(dataset.train, list(kth)) for kth in zip(*classes, strict=True)]
        train, test = (
            replace(table, labels=folded[table.labels], class_names=names) for table in (dataset.train, dataset.test)
        )
        rows = {id(train): rows_of_classes(dataset.train, classes), id(test): rows_of_classes(dataset.test, classes)}
        task_names = [name_of_classes(dataset.train, part) for part in classes]
        return self._stream(replace(dataset, train=train, test=test), task_names, lambda table: rows[id(table)])


class GenerativeDomainIncremental(DomainIncremental):
    """The answer is text, so the domains are kinds of question or kinds of image."""

    objectives = ("generate",)
