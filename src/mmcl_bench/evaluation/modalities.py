"""A row of the matrix for each modality, with the others absent."""

from dataclasses import replace

from mmcl_bench.evaluation.matrix import Evaluator, Predict, average_scores
from mmcl_bench.results.record import Score
from mmcl_bench.scenarios.missing import presence, without
from mmcl_bench.scenarios.stream import Part, Task


def separable(task: Task) -> list[str]:
    """The modalities that the task can be given alone. Retrieval needs both, and an answer needs its question."""
    return [
        name
        for name in task.modalities
        if task.objective == "classify" or (task.objective, name) == ("generate", "text")
    ]


class SingleModalities:
    """A modality is scored on the test samples that have it."""

    def __init__(self, evaluator: Evaluator) -> None:
        feed = evaluator.feed
        self.evaluators = {}
        for name in dict.fromkeys(name for task in feed.tasks for name in separable(task)):
            parts = [
                _alone(part, name) if name in separable(task) else Part(part.table, part.rows[:0])
                for task, part in zip(feed.tasks, feed.parts, strict=True)
            ]
            self.evaluators[name] = replace(evaluator, feed=feed.with_parts(parts))

    def rows(self, predict: Predict, trained: int) -> dict[str, list[Score]]:
        return {
            name: [average_scores(cell) for cell in evaluator.row(predict, trained)]
            for name, evaluator in self.evaluators.items()
        }


def _alone(part: Part, modality: str) -> Part:
    having = Part(part.table, part.rows[presence(part, modality)])
    return without(having, {name: name != modality for name in part.table.columns})
