"""The objective of a stream, whose tasks may each have their own."""

from collections.abc import Callable, Iterator
from typing import Literal, cast

import torch
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.models.base import Model
from mmcl_bench.objectives.base import AnswerPairs, Distillation, FisherKind, Objective, Output, Terms
from mmcl_bench.objectives.classify import Classify
from mmcl_bench.objectives.generate import Generate
from mmcl_bench.objectives.retrieve import Retrieve
from mmcl_bench.scenarios.stream import Outline
from mmcl_bench.scenarios.truth import Truth


def objective_of(
    outline: Outline,
    model: Model,
    train_candidates: Literal["seen", "task", "all"],
    eval_candidates: Literal["seen", "all"],
) -> Objective:
    makers: dict[str, Callable[[], Objective]] = {
        "classify": lambda: Classify(outline, train_candidates, eval_candidates),
        "retrieve": lambda: Retrieve(model.similarity_scale),
        "generate": lambda: Generate(model.answer_texts, [task.scorer for task in outline.tasks]),
    }
    parts = {name: make() for name, make in makers.items() if name in outline.objectives}
    return ByTask(outline, parts) if len(parts) > 1 else next(iter(parts.values()))


class _Outputs:
    """A model's outputs on one batch, computed when an objective first asks for some of its rows."""

    def __init__(self, model: Model, batch: Batch) -> None:
        self.model, self.batch = model, batch
        self.computed: dict[tuple[Objective, tuple[int, ...]], Output] = {}

    def of(self, objective: Objective, rows: Tensor) -> Output:
        key = objective, tuple(rows.tolist())
        if key not in self.computed:
            self.computed[key] = objective.output(self.model, self.batch.take(rows))
        return self.computed[key]


class ByTask(Objective):
    """Sends each sample to its own task's objective, so that one batch may mix them."""

    def __init__(self, outline: Outline, parts: dict[str, Objective]) -> None:
        super().__init__()
        self.parts = nn.ModuleDict(parts)
        self.kinds = [task.objective for task in outline.tasks]

    def _of(self, task: int) -> Objective:
        return cast(Objective, self.parts[self.kinds[task]])

    def _rows(self, batch: Batch) -> Iterator[tuple[str, Tensor]]:
        kinds = [self.kinds[task] for task in batch.task.tolist()]
        for kind in self.parts:
            if rows := [row for row, own in enumerate(kinds) if own == kind]:
                yield kind, torch.tensor(rows, device=batch.device)

    def _each(self, measure: str, output: _Outputs, batch: Batch) -> Tensor:
        values = torch.zeros(len(batch), device=batch.device)
        for kind, rows in self._rows(batch):
            part = cast(Objective, self.parts[kind])
            values = values.index_add(0, rows, getattr(part, measure)(output.of(part, rows), batch.take(rows)))
        return values

    def output(self, model: Model, batch: Batch) -> _Outputs:
        return _Outputs(model, batch)

    def loss(self, output: _Outputs, batch: Batch) -> Tensor:
        return self._each("loss", output, batch)

    def margin(self, output: _Outputs, batch: Batch) -> Tensor:
        return self._each("margin", output, batch)

    def squared_norm(self, output: _Outputs, batch: Batch) -> Tensor:
        return self._each("squared_norm", output, batch)

    def response_error(self, output: _Outputs, batch: Batch) -> Tensor:
        return self._each("response_error", output, batch)

    def responses(self, output: _Outputs, batch: Batch) -> dict[str, Tensor]:
        fields = {}
        for kind, rows in self._rows(batch):
            part = cast(Objective, self.parts[kind])
            for name, values in part.responses(output.of(part, rows), batch.take(rows)).items():
                fields[name] = values.new_zeros(len(batch), *values.shape[1:]).index_copy(0, rows, values)
        return fields

    def distill(self, student: _Outputs, teacher: _Outputs, batch: Batch, how: Distillation) -> Tensor:
        """Every earlier objective that the samples can feed: any sample has class scores, few have answers."""
        usable = dict(self._rows(batch)) | {"classify": torch.arange(len(batch), device=batch.device)}
        if {"image", "text"} <= batch.inputs.keys():
            paired = torch.ones(len(batch), dtype=torch.bool, device=batch.device)
            usable["retrieve"] = (
                paired & batch.present.get("image", True) & batch.present.get("text", True)
            ).nonzero()[:, 0]
        values = torch.zeros(len(batch), device=batch.device)
        for kind, rows in usable.items():
            if kind in self.kinds[: self.task] and len(rows):
                part = cast(Objective, self.parts[kind])
                values = values.index_add(
                    0, rows, part.distill(student.of(part, rows), teacher.of(part, rows), batch.take(rows), how)
                )
        return values

    def fisher_terms(self, model: Model, samples: Samples, kind: FisherKind) -> Terms:
        return self._of(self.task).fisher_terms(model, samples, kind)

    def predict(self, model: Model, batch: Batch) -> Tensor:
        return self._of(int(batch.task[0])).predict(model, batch)

    def scores(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> dict[str, Tensor]:
        return self._of(task).scores(predictions, truth, trained, task)

    def compute_corpus_scores(self, predictions: Tensor, truth: Truth, task: int) -> dict[str, float]:
        return self._of(task).compute_corpus_scores(predictions, truth, task)

    def pair_with_targets(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> AnswerPairs:
        return self._of(task).pair_with_targets(predictions, truth, trained, task)

    def of_own_task(self, predictions: Tensor, task: int) -> Tensor:
        return self._of(task).of_own_task(predictions, task)

    def answers(self, predictions: Tensor, trained: int, task: int) -> list[str]:
        return self._of(task).answers(predictions, trained, task)
