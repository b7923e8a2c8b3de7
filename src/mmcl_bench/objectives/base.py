"""What a method may ask about a model's output, whatever the model is for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.data.transfer import sent
from mmcl_bench.models.base import Model
from mmcl_bench.scenarios.truth import Truth

Output = Any  # each objective's own; methods only pass it back
FisherKind = Literal["exact", "sampled", "empirical"]
Terms = Callable[[Batch], Iterable[Tensor]]
AnswerPairs = tuple[Sequence[Hashable], Sequence[Hashable]]

EXCLUDED = -1e30  # a logit; not -inf, whose product with a probability of 0 is NaN


@dataclass(frozen=True)
class Distillation:
    kind: Literal["cross_entropy", "l2"] = "cross_entropy"
    temperature: float = 2.0
    suppress_new_classes: bool = False  # the student's softmax also covers new classes, with a target of 0
    mean_over_classes: bool = False  # in place of the cross-entropy's sum over them

    def between(self, student: Tensor, teacher: Tensor) -> Tensor:
        """Over the last dimension of two sets of logits."""
        if self.kind == "l2":
            return (student - teacher).square().mean(-1)
        return -((teacher / self.temperature).softmax(-1) * (student / self.temperature).log_softmax(-1)).sum(-1)


class Objective(nn.Module, ABC):
    task: int = 0  # the task being learned
    has_exact_fisher = False

    def start(self, task: int) -> None:
        for objective in self.modules():
            if isinstance(objective, Objective):
                objective.task = task

    @abstractmethod
    def output(self, model: Model, batch: Batch) -> Output: ...

    @abstractmethod
    def loss(self, output: Output, batch: Batch) -> Tensor:
        """One value for each sample."""

    @abstractmethod
    def distill(self, student: Output, teacher: Output, batch: Batch, how: Distillation) -> Tensor:
        """For each sample, how far the student is from the teacher on what earlier tasks taught."""

    @abstractmethod
    def fisher_terms(self, model: Model, samples: Samples, kind: FisherKind) -> Terms:
        """For a batch of these samples: vectors whose squared gradients add up to each sample's Fisher."""

    @abstractmethod
    def squared_norm(self, output: Output, batch: Batch) -> Tensor:
        """Of each sample's output."""

    @abstractmethod
    def responses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        """The output as fields to store with the samples."""

    @abstractmethod
    def response_error(self, output: Output, batch: Batch) -> Tensor:
        """Each sample's mean squared distance from the responses in its fields."""

    @abstractmethod
    def margin(self, output: Output, batch: Batch) -> Tensor:
        """How far each sample is from the decision boundary."""

    @abstractmethod
    def predict(self, model: Model, batch: Batch) -> Tensor:
        """One row for each sample, from a batch without labels."""

    @abstractmethod
    def scores(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> dict[str, Tensor]:
        """Sets of scores from 0 to 1, on `task` after training task `trained` (-1 before any).

        The matrix cell is the mean of their means; with no set, the cell is null.
        """

    def compute_corpus_scores(self, predictions: Tensor, truth: Truth, task: int) -> dict[str, float]:
        """Return scores that are defined on a whole evaluation set, to report beside its cell."""
        return {}

    @abstractmethod
    def pair_with_targets(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> AnswerPairs:
        """Return the discrete answer and the target of each evaluation row."""

    def of_own_task(self, predictions: Tensor, task: int) -> Tensor:
        """The part of the predictions that matters when the task is known."""
        return predictions

    @abstractmethod
    def answers(self, predictions: Tensor, trained: int, task: int) -> list[str]:
        """Predictions as a person would read them."""


def draw(probabilities: Tensor) -> Tensor:
    """One index from each distribution in the last dimension, by CPU random numbers so that every device agrees."""
    cumulative = probabilities.cumsum(-1)
    threshold = sent(torch.rand(*probabilities.shape[:-1], 1), cumulative.device) * cumulative[..., -1:]
    return (cumulative <= threshold).sum(-1).clamp(max=probabilities.shape[-1] - 1)


def top_two_gap(logits: Tensor) -> Tensor:
    best = F.pad(logits.softmax(-1), (0, 1)).topk(2).values
    return best[..., 0] - best[..., 1]
