"""Scores on data sets that are never trained on."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.load import Dataset
from mmcl_bench.data.splits import cap_per_class
from mmcl_bench.data.table import Column, Table
from mmcl_bench.errors import UserError
from mmcl_bench.evaluation.features import FUSED, FeatureReader
from mmcl_bench.methods.base import Context
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.objectives.generate import Generate
from mmcl_bench.objectives.retrieve import Retrieve
from mmcl_bench.scenarios.answer_kinds import select_scorer
from mmcl_bench.scenarios.feed import Feed, Prepare

_SHOTS = 16


class ClassSentences:
    """A sentence for each class, for a model that classifies by name."""

    def __init__(self, sentences: Sequence[str], context: Context, prepare: Prepare) -> None:
        self.context, self.inputs = context, torch.tensor(prepare("text", Column.of(np.array(sentences))))

    @torch.no_grad()
    def embedded(self) -> Tensor:
        chunks = (Batch({"text": rows}).to(self.context.device) for rows in self.inputs.split(self.context.batch_size))
        return torch.cat([self.context.model.embed(chunk, "text").cpu() for chunk in chunks]).double()


class Probe:
    """Pairs are retrieved, and questions answered, as in the stream.

    Classes are matched by name where the model can, and otherwise by the nearest mean of a few examples' features.
    """

    def __init__(self, data: Dataset, context: Context, prepare: Prepare, batch_size: int) -> None:
        self.context, self.batch_size, self.kind = context, batch_size, data.settings.objective
        by_name = isinstance(context.model, DualEncoder)
        kinds = {"classify", "retrieve"} if by_name and self.kind != "generate" else {self.kind}
        if not by_name and self.kind == "classify":
            kinds.add("generate")  # it fuses too
        self.tasks = [number for number, task in enumerate(context.outline.tasks) if task.objective in kinds]
        needed = {"image", "text"} if self.kind == "retrieve" else {"image"} if by_name else set()
        if not self.tasks or needed - data.test.columns.keys():
            raise UserError(
                f"This run's model cannot {self.kind} as the probe {data.settings.name!r} needs. Choose a probe of "
                "the same kind as the stream's tasks, with the same modalities."
            )
        test = data.test
        self.scorer = select_scorer(data.settings.scorer, data.train, np.arange(len(data.train)))
        self.sentences = self.examples = None
        if self.kind == "classify" and by_name:
            self.sentences = ClassSentences(data.prompts, context, prepare)
            # A retrieval task takes pairs, so each image gets a text: one for all, which gives no label away.
            filler = replace(Column.of(np.array(["a photo."])), index=np.zeros(len(test), np.int64))
            test = replace(test, columns={"image": test.columns["image"], "text": filler})
        elif self.kind == "classify":
            self.examples = Feed.of(_few_of_each_class(data.train), self.kind, prepare, context.device).lend([0])
        feed = Feed.of(test, self.kind, prepare, context.device)
        self.samples, self.truth = feed.lend([0]), feed.truth(0)

    @torch.no_grad()
    def score(self, reader: FeatureReader, trained: int) -> float | None:
        """A probe belongs to no task. Where a task id is needed, it gets that of the latest task of its kind."""
        task = max((number for number in self.tasks if number <= trained), default=self.tasks[0])
        scores = self._answered(reader, task) if self.kind == "generate" else self._matched(reader, task)
        return fmean(float(values.double().mean()) for values in scores.values()) if scores else None

    def _answered(self, reader: FeatureReader, task: int) -> dict[str, Tensor]:
        answers = []
        for batch in self.samples.chunks(self.batch_size):
            if (tokens := reader.predict(reader.as_of_task(batch, task))) is None:
                return {}
            answers.append(tokens.cpu())
        return Generate(self.context.model.answer_texts, [self.scorer]).scores(torch.cat(answers), self.truth, 0, 0)

    def _matched(self, reader: FeatureReader, task: int) -> dict[str, Tensor]:
        batches = self.samples.chunks(self.batch_size)
        pairs = self.context.outline.tasks[task].objective == "retrieve"
        if isinstance(self.context.model, DualEncoder) and not pairs:  # its classifier takes the images alone
            batches = (replace(batch, inputs={"image": batch.inputs["image"]}) for batch in batches)
        features = reader.read(batches, task)
        if (vectors := features.get(FUSED if self.examples else "image")) is None:
            return {}
        if self.examples:
            known = reader.read(self.examples.chunks(self.batch_size), task)[FUSED]
            classes = F.normalize(F.one_hot(self.examples.labels).double().T @ known)
        elif self.sentences:
            classes = self.sentences.embedded()
        else:
            chunks = self.samples.chunks(self.batch_size)
            texts = features["text"] if pairs else torch.cat([reader.model.embed(b, "text").cpu() for b in chunks])
            return Retrieve(1).scores(torch.stack([vectors, texts.double()], dim=1), self.truth, 0, 0)
        return {"accuracy": (vectors @ classes.T).argmax(1) == self.truth.labels}


def _few_of_each_class(table: Table) -> Table:
    """With only their own items, so that no others are encoded."""
    table = table.select(cap_per_class(table.labels, np.full(len(table), ""), np.arange(len(table)), _SHOTS, 0))
    columns = {
        name: replace(Column.of(column.values[column.index]), index=np.where(column.index < 0, -1, range(len(table))))
        for name, column in table.columns.items()
    }
    return replace(table, columns=columns)
