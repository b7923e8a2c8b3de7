"""Answering in free text, from one vocabulary."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.models.base import PAD, Model
from mmcl_bench.models.generation import trimmed
from mmcl_bench.objectives.base import AnswerPairs, Distillation, FisherKind, Objective, Terms, draw, top_two_gap
from mmcl_bench.objectives.captions import compute_caption_scores
from mmcl_bench.objectives.scorers import score_answer
from mmcl_bench.scenarios.truth import Truth

_STORED_LOGITS = 64  # the largest at each place; a language model's whole vocabulary would take megabytes a sample


class Generate(Objective):
    """The output is the logits of each token of the answer, given the true tokens before it."""

    def __init__(self, answer_texts: Callable[[Tensor], list[str]], scorers: Sequence[str]) -> None:
        super().__init__()
        self.answer_texts, self.scorers = answer_texts, scorers

    def output(self, model: Model, batch: Batch) -> Tensor:
        return model.answer_logits(batch, trimmed(batch.fields["answer"])).float()

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        return -_mean_over_answer(_log_probabilities(output, batch.fields["answer"]), batch)

    def distill(self, student: Tensor, teacher: Tensor, batch: Batch, how: Distillation) -> Tensor:
        return _mean_over_answer(how.between(student, teacher), batch)

    def fisher_terms(self, model: Model, samples: Samples, kind: FisherKind) -> Terms:
        def log_likelihood(batch: Batch) -> Iterator[Tensor]:
            logits = self.output(model, batch)
            answer = batch.fields["answer"][:, : logits.shape[1]]
            tokens = draw(logits.detach().softmax(-1)) if kind == "sampled" else answer
            yield (_log_probabilities(logits, tokens) * (answer != PAD)).sum(1)

        return log_likelihood

    def squared_norm(self, output: Tensor, batch: Batch) -> Tensor:
        return _mean_over_answer(output.square().sum(-1), batch)

    def responses(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        best = output.topk(min(_STORED_LOGITS, output.shape[-1]), sorted=False)
        to_full_length = (0, 0, 0, batch.fields["answer"].shape[1] - output.shape[1])
        return {"token_logits": F.pad(best.values, to_full_length), "tokens": F.pad(best.indices.int(), to_full_length)}

    def response_error(self, output: Tensor, batch: Batch) -> Tensor:
        logits, tokens = (batch.fields[name][:, : output.shape[1]] for name in ("token_logits", "tokens"))
        return _mean_over_answer((output.gather(-1, tokens.long()) - logits).square().mean(-1), batch)

    def margin(self, output: Tensor, batch: Batch) -> Tensor:
        return _mean_over_answer(top_two_gap(output), batch)

    def predict(self, model: Model, batch: Batch) -> Tensor:
        return model.generate(batch)

    def scores(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> dict[str, Tensor]:
        scores = list(map(partial(score_answer, self.scorers[task]), self.answer_texts(predictions), truth.answers))
        return {"accuracy": torch.tensor(scores, dtype=torch.float64)}

    def compute_corpus_scores(self, predictions: Tensor, truth: Truth, task: int) -> dict[str, float]:
        if self.scorers[task] != "rouge_l":
            return {}
        return compute_caption_scores(self.answer_texts(predictions), truth.answers)

    def pair_with_targets(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> AnswerPairs:
        return self.answer_texts(predictions), [references[0] for references in truth.answers]

    def answers(self, predictions: Tensor, trained: int, task: int) -> list[str]:
        return self.answer_texts(predictions)


def _log_probabilities(logits: Tensor, tokens: Tensor) -> Tensor:
    targets = tokens[:, : logits.shape[1]]
    return -F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=PAD, reduction="none").view_as(
        targets
    )


def _mean_over_answer(values: Tensor, batch: Batch) -> Tensor:
    real = batch.fields["answer"][:, : values.shape[1]] != PAD
    return (values * real).sum(1) / real.sum(1)
