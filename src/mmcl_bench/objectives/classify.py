"""Classification with one head over every class of the stream, masked to the classes in play."""

from collections.abc import Iterator
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.models.base import Model
from mmcl_bench.objectives.base import (
    EXCLUDED,
    AnswerPairs,
    Distillation,
    FisherKind,
    Objective,
    Terms,
    draw,
    top_two_gap,
)
from mmcl_bench.scenarios.stream import Outline
from mmcl_bench.scenarios.truth import Truth


class Classify(Objective):
    has_exact_fisher = True
    of_task: Tensor  # (tasks, classes): the classes of each task
    seen_by: Tensor  # (tasks, classes): the classes of each task and those before it

    def __init__(
        self,
        outline: Outline,
        train_candidates: Literal["seen", "task", "all"],
        eval_candidates: Literal["seen", "all"],
    ) -> None:
        super().__init__()
        self.class_names, self.task_id_given = outline.class_names, outline.task_id_given
        self.train_candidates, self.eval_candidates = train_candidates, eval_candidates
        self.with_classes = [number for number, task in enumerate(outline.tasks) if task.classes]
        of_task = torch.zeros(len(outline.tasks), len(outline.class_names), dtype=torch.bool)
        for row, task in zip(of_task, outline.tasks, strict=True):
            row[task.classes] = True
        self.register_buffer("of_task", of_task, persistent=False)
        self.register_buffer("seen_by", of_task.cumsum(0) > 0, persistent=False)

    def output(self, model: Model, batch: Batch) -> Tensor:
        return model(batch).float()

    def candidates(self, batch: Batch) -> Tensor:
        """A mask of the classes that training chooses among, for all samples or for each."""
        if self.task_id_given or self.train_candidates == "task":
            return self.of_task[batch.task]
        return self.seen_by[self.task if self.train_candidates == "seen" else -1]

    def _in_play(self, logits: Tensor, batch: Batch) -> Tensor:
        return torch.where(self.candidates(batch), logits, EXCLUDED)

    def old_heads(self) -> Tensor:
        """(heads, classes). Given the task id, each old task is a head; otherwise the old classes are one."""
        old_tasks = [self.of_task[task] for task in self.with_classes if task < self.task]
        return torch.stack(old_tasks if self.task_id_given else [self.seen_by[self.task - 1]])

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(self._in_play(output, batch), batch.label, reduction="none")

    def distill(self, student: Tensor, teacher: Tensor, batch: Batch, how: Distillation) -> Tensor:
        heads, student, teacher = self.old_heads(), student[:, None], teacher[:, None]
        if how.kind == "l2":
            return (((student - teacher).square() * heads).sum(-1) / heads.sum(-1)).mean(1)
        covered = self.seen_by[self.task] if how.suppress_new_classes and not self.task_id_given else heads
        by_head = how.between(torch.where(covered, student, EXCLUDED), torch.where(heads, teacher, EXCLUDED))
        return (by_head / covered.sum(-1) if how.mean_over_classes else by_head).mean(1)

    def fisher_terms(self, model: Model, samples: Samples, kind: FisherKind) -> Terms:
        def log_likelihoods(batch: Batch) -> Iterator[Tensor]:
            log_p = self._in_play(self.output(model, batch), batch).log_softmax(1)
            if kind == "exact":
                # Σ_c p_c (∇ log p_c)² = Σ_c (∇ √p_c log p_c)², with √p_c held fixed.
                terms = (log_p.detach() / 2).exp() * log_p
                in_play = (log_p > EXCLUDED / 2).any(0).nonzero()[:, 0]
                yield from (terms[:, label] for label in in_play.tolist())
            else:
                labels = batch.label if kind == "empirical" else draw(log_p.detach().exp())
                yield log_p.gather(1, labels[:, None])[:, 0]

        return log_likelihoods

    def squared_norm(self, output: Tensor, batch: Batch) -> Tensor:
        return (output.square() * self.candidates(batch)).sum(1)

    def responses(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"logits": output}

    def response_error(self, output: Tensor, batch: Batch) -> Tensor:
        errors = (output - batch.fields["logits"]).square()
        if not self.task_id_given:
            return errors.mean(1)
        own = self.of_task[batch.task]  # another task's head has learned nothing about this sample
        return (errors * own).sum(1) / own.sum(1)

    def margin(self, output: Tensor, batch: Batch) -> Tensor:
        return top_two_gap(self._in_play(output, batch))

    def predict(self, model: Model, batch: Batch) -> Tensor:
        return self.output(model, batch)

    def choose(self, predictions: Tensor, trained: int, task: int) -> Tensor:
        """The best class among the candidates for this cell of the matrix."""
        if self.eval_candidates == "all":
            candidates = self.seen_by[-1]
        else:
            candidates = self.of_task[task] if self.task_id_given else self.seen_by[max(trained, task)]
        return torch.where(candidates.to(predictions.device), predictions, -torch.inf).argmax(1)

    def scores(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> dict[str, Tensor]:
        if task > trained and predictions[:, truth.labels.unique()].isneginf().all(0).any():
            return {}  # the method has no way to score a class that it has not seen
        return {"accuracy": self.choose(predictions, trained, task) == truth.labels}

    def pair_with_targets(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> AnswerPairs:
        return self.choose(predictions, trained, task).tolist(), truth.labels.tolist()

    def of_own_task(self, predictions: Tensor, task: int) -> Tensor:
        return predictions[:, self.of_task[task]]

    def answers(self, predictions: Tensor, trained: int, task: int) -> list[str]:
        return [self.class_names[label] for label in self.choose(predictions, trained, task).tolist()]
