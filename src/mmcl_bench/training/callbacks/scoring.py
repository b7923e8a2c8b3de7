"""Snapshots of the accuracy matrix."""

from functools import partial

from mmcl_bench.evaluation.collapse import is_collapsed
from mmcl_bench.evaluation.matrix import Cell, Evaluator, Predict, average_scores
from mmcl_bench.objectives.captions import CAPTION_METRICS
from mmcl_bench.objectives.retrieve import DIRECTIONS
from mmcl_bench.results.record import Record
from mmcl_bench.training.hardware import Hardware
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback


class MatrixSnapshot(TaskCallback):
    def __init__(self, record: Record, evaluator: Evaluator, hardware: Hardware) -> None:
        self.record, self.evaluator, self.hardware = record, evaluator, hardware

    def on_stream_start(self, learner: Learner) -> None:
        if not self.record.baseline:
            self.record.baseline = self._row(learner, partial(learner.objective.predict, learner.model))

    def on_task_end(self, learner: Learner) -> None:
        self.record.add_row(self._row(learner, learner.deciding("predict").predict), learner.weights_sha256())
        self.record.cost = learner.meter.read(learner.model, learner.methods)

    def _row(self, learner: Learner, predict: Predict) -> list[float | None]:
        with (
            learner.meter.timing("evaluation"),
            learner.looking("evaluation"),
            self.hardware.enter_evaluation_precision(learner),
        ):
            cells = self.evaluator.evaluate_cells(predict, trained=learner.position.task - 1)
        self._record_details(cells, learner)
        return [average_scores(cell.scores) for cell in cells]

    def _record_details(self, cells: list[Cell], learner: Learner) -> None:
        record, trained_count = self.record, learner.position.task
        if "retrieve" in learner.context.outline.objectives:
            for direction in DIRECTIONS:
                record.directions.setdefault(direction, []).append([cell.scores.get(direction) for cell in cells])
        if any(task.scorer == "rouge_l" for task in record.tasks):
            for name in CAPTION_METRICS:
                record.caption_scores.setdefault(name, []).append([cell.corpus_scores.get(name) for cell in cells])
        if any(task.overlap_size for task in record.tasks):
            record.add_row_without_overlap([average_scores(cell.scores_without_overlap) for cell in cells])
        # An untrained network often gives one answer too, but no training collapsed.
        if trained_count and learner.meter.cost.steps and is_collapsed([c.variation for c in cells[:trained_count]]):
            record.collapsed_tasks.append(trained_count)
