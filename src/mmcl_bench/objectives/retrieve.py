"""Matching images with their captions, by the symmetric contrastive loss of CLIP."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import UserError
from mmcl_bench.models.base import Model
from mmcl_bench.objectives.base import EXCLUDED, AnswerPairs, Distillation, FisherKind, Objective, Terms
from mmcl_bench.scenarios.truth import Truth

DIRECTIONS = ("image_to_text", "text_to_image")
FISHER_NEGATIVES = 64
_QUERIES_AT_ONCE = 1024


class Retrieve(Objective):
    """The output is (N, 2, width): each pair's image and text embedding."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def output(self, model: Model, batch: Batch) -> Tensor:
        return torch.stack([model.embed(batch, "image"), model.embed(batch, "text")], dim=1)

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        return self._contrast(output, batch, output, batch)

    def _contrast(self, output: Tensor, batch: Batch, negatives: Tensor, their_batch: Batch) -> Tensor:
        positive, negative = _similarities(output, batch, negatives, their_batch)
        logits = self.scale * torch.cat([positive.expand(-1, 2, 1), negative], dim=-1)
        return -logits.log_softmax(-1)[..., 0].mean(1)

    def distill(self, student: Tensor, teacher: Tensor, batch: Batch, how: Distillation) -> Tensor:
        scale = 1 if how.kind == "l2" else self.scale
        return how.between(scale * _cosines(student, student), scale * _cosines(teacher, teacher)).mean(1)

    def fisher_terms(self, model: Model, samples: Samples, kind: FisherKind) -> Terms:
        """Each pair's loss against fixed, detached negatives, so that no pair's gradient depends on its batch."""
        fixed = samples.take(torch.linspace(0, len(samples) - 1, min(FISHER_NEGATIVES, len(samples))).long())
        with torch.no_grad():
            negatives = self.output(model, fixed)

        def loss(batch: Batch) -> Iterator[Tensor]:
            yield self._contrast(self.output(model, batch), batch, negatives, fixed)

        return loss

    def squared_norm(self, output: Tensor, batch: Batch) -> Tensor:
        """The embeddings have unit length, so the output is taken to be the pair's logit."""
        return (self.scale * (output[:, 0] * output[:, 1]).sum(-1)).square()

    def responses(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"embeddings": output}

    def response_error(self, output: Tensor, batch: Batch) -> Tensor:
        stored = batch.fields["embeddings"]
        return (self.scale * (_cosines(output, output) - _cosines(stored, stored))).square().mean((1, 2))

    def margin(self, output: Tensor, batch: Batch) -> Tensor:
        positive, negative = _similarities(output, batch, output, batch)
        return (positive[..., 0] - negative.amax(-1)).abs().mean(1)

    def predict(self, model: Model, batch: Batch) -> Tensor:
        # An image's captions are neighbouring rows, and the image is encoded once for all of them.
        images = batch.inputs["image"].flatten(1)
        is_new = F.pad((images[1:] != images[:-1]).any(1), (1, 0), value=True)
        embedded = model.embed(batch.take(is_new.nonzero()[:, 0]), "image")[is_new.cumsum(0) - 1]
        return torch.stack([embedded, model.embed(batch, "text")], dim=1)

    def scores(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> dict[str, Tensor]:
        """Recall@1 among the task's own images and captions. Any text equal to one of the image's captions counts."""
        image_ids, text_ids = (ids.unique(return_inverse=True)[1] for ids in (truth.images, truth.texts))
        first_rows = _find_first_rows(image_ids)
        images, texts = predictions[first_rows, 0], predictions[:, 1]
        row_count = len(predictions)
        true_pairs = image_ids * row_count + text_ids
        retrieved_pairs = (
            image_ids[first_rows] * row_count + text_ids[_nearest(images, texts)],
            _nearest(texts, images) * row_count + text_ids,
        )
        return {name: torch.isin(pairs, true_pairs) for name, pairs in zip(DIRECTIONS, retrieved_pairs, strict=True)}

    def pair_with_targets(self, predictions: Tensor, truth: Truth, trained: int, task: int) -> AnswerPairs:
        text_ids = truth.texts
        first_rows = _find_first_rows(truth.images.unique(return_inverse=True)[1])
        retrieved_rows = _nearest(predictions[first_rows, 0], predictions[:, 1])
        return text_ids[retrieved_rows].tolist(), text_ids[first_rows].tolist()

    def answers(self, predictions: Tensor, trained: int, task: int) -> list[str]:
        raise UserError("Retrieval has no answer for one sample. Use embed.")


def _cosines(queries: Tensor, candidates: Tensor) -> Tensor:
    """(N, 2, M): each image against every text, and each text against every image."""
    return torch.einsum("nsd,msd->nsm", queries, candidates.flip(1)).float()


def _similarities(output: Tensor, batch: Batch, negatives: Tensor, their_batch: Batch) -> tuple[Tensor, Tensor]:
    """Return each pair's own cosine, and its cosines to the pairs in `negatives` that do not match it."""
    cosines = _cosines(output, negatives).masked_fill(find_matching_pairs(batch, their_batch)[:, None], EXCLUDED)
    return (output[:, 0] * output[:, 1]).sum(-1)[:, None, None], cosines


def find_matching_pairs(batch: Batch, other: Batch) -> Tensor:
    """Return an (N, M) mask of the pairs in `batch` and `other` that have the same image or an equal caption."""
    # Image ids are indices into one task's data; text ids are hashes.
    same_image = (batch.fields["image"][:, None] == other.fields["image"]) & (batch.task[:, None] == other.task)
    return same_image | (batch.fields["text"][:, None] == other.fields["text"])


def _find_first_rows(ids: Tensor) -> Tensor:
    """Return the first row of each id from 0 to `ids.max()`."""
    return ids.new_zeros(int(ids.max()) + 1).scatter_reduce(0, ids, torch.arange(len(ids)), "amin", include_self=False)


def _nearest(queries: Tensor, candidates: Tensor) -> Tensor:
    return torch.cat([(part.double() @ candidates.double().T).argmax(1) for part in queries.split(_QUERIES_AT_ONCE)])
