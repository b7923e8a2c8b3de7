"""One row of the accuracy matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torchmetrics import MeanMetric, Metric

from mmcl_bench import ranks
from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import UserError
from mmcl_bench.evaluation.collapse import Variation, measure_variation
from mmcl_bench.objectives.base import Objective
from mmcl_bench.scenarios.feed import Feed
from mmcl_bench.scenarios.truth import Truth

Predict = Callable[[Batch], Tensor | None]


@dataclass
class Cell:
    """The evaluation of one task. It is empty if the method cannot answer for the task."""

    scores: dict[str, float] = field(default_factory=dict)
    scores_without_overlap: dict[str, float] = field(default_factory=dict)
    corpus_scores: dict[str, float] = field(default_factory=dict)
    variation: Variation = field(default_factory=Variation)


def average_scores(scores: dict[str, float]) -> float | None:
    """Return the matrix entry for a task's named scores."""
    return fmean(scores.values()) if scores else None


@dataclass
class Evaluator:
    feed: Feed
    objective: Objective
    task_id_given: bool
    batch_size: int
    # One for all cells: making it takes longer than scoring a small task.
    mean: Metric = field(default_factory=lambda: MeanMetric(sync_on_compute=False).set_dtype(torch.float64))

    def row(self, predict: Predict, trained: int) -> list[dict[str, float]]:
        """Each task's named scores after training task `trained`, which is -1 before any."""
        return [
            {} if predictions is None else self._score(predictions, self.feed.truth(task), trained, task)
            for task, predictions in enumerate(self._predict_tasks(predict))
        ]

    def evaluate_cells(self, predict: Predict, trained: int) -> list[Cell]:
        """Return the scores of `row`, with what else the record takes from the same predictions."""
        return [
            Cell() if predictions is None else self._evaluate_cell(predictions, trained, task)
            for task, predictions in enumerate(self._predict_tasks(predict))
        ]

    def routing(self, route: Predict, trained: int) -> list[float | None]:
        """For each task learned, the share of its samples that `route` takes to be from it."""
        routes = (self.predictions(route, self.feed.lend([task])) for task in range(trained + 1))
        return [None if picks is None else float((picks == task).double().mean()) for task, picks in enumerate(routes)]

    def _predict_tasks(self, predict: Predict) -> Iterator[Tensor | None]:
        for task, part in enumerate(self.feed.parts):
            predictions = self.predictions(predict, self.feed.lend([task])) if len(part.rows) else None
            if predictions is not None and predictions.isnan().any():
                raise UserError("The model's outputs are NaN. Lower optimizer.lr or method.strength.")
            yield predictions

    def _evaluate_cell(self, predictions: Tensor, trained: int, task: int) -> Cell:
        truth = self.feed.truth(task)
        if not (scores := self._score(predictions, truth, trained, task)):
            return Cell()
        cell = Cell(scores, scores, self.objective.compute_corpus_scores(predictions, truth, task))
        if task <= trained:
            cell.variation = measure_variation(*self.objective.pair_with_targets(predictions, truth, trained, task))
        if (overlaps := truth.table.overlaps_training) is not None and overlaps.any():
            rows = np.flatnonzero(~overlaps)
            remaining = predictions[torch.from_numpy(rows)], Truth(truth.table.select(rows))
            cell.scores_without_overlap = self._score(*remaining, trained, task) if len(rows) else {}
        return cell

    def _score(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> dict[str, float]:
        means = {}
        for name, scores in self.objective.scores(predictions, truth, trained, task).items():
            self.mean.reset()
            self.mean.update(scores.double())
            means[name] = float(self.mean.compute())
        return means

    @torch.no_grad()
    def predictions(self, predict: Predict, samples: Samples) -> Tensor | None:
        """Each process predicts its own part, with no padding, and every process gets the whole."""
        mine = torch.arange(len(samples)).tensor_split(ranks.count())[ranks.index()]
        outputs = [predict(batch.unlabelled(self.task_id_given)) for batch in samples.chunks(self.batch_size, mine)]
        parts = [
            part for parts in ranks.gather([None if out is None else out.cpu() for out in outputs]) for part in parts
        ]
        answered = [part for part in parts if part is not None]
        return torch.cat(answered) if len(answered) == len(parts) else None
