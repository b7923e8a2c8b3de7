"""How the features of one fixed set of samples move over the stream."""

import numpy as np
import torch
from torch import Tensor

from mmcl_bench.evaluation.features import FUSED, FeatureReader
from mmcl_bench.evaluation.geometry import compute_rotations, drift, pairing
from mmcl_bench.evaluation.probes import ClassSentences
from mmcl_bench.results.record import Measures
from mmcl_bench.scenarios.feed import Feed
from mmcl_bench.scenarios.missing import presence

_MOST_SAMPLES = 256
_PREVIOUS_PREFIX = "previous/"


class Alignment:
    """On test samples of the first task that retrieves, or else of the first with the most modalities."""

    def __init__(self, test: Feed, batch_size: int, sentences: ClassSentences | None) -> None:
        self.task = task = max(
            range(len(test.tasks)), key=lambda k: (test.tasks[k].objective == "retrieve", len(test.tasks[k].modalities))
        )
        self.batch_size, self.samples, part = batch_size, test.lend([task]), test.parts[task]
        table, self.retrieves = test.truth(task).table, test.tasks[task].objective == "retrieve"
        rows = (
            np.unique(table.columns["image"].index, return_index=True)[1] if self.retrieves else np.arange(len(table))
        )
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_SAMPLES)).astype(int)]
        self.rows = torch.from_numpy(rows)
        self.present = {name: torch.from_numpy(presence(part, name)[rows]) for name in test.tasks[task].modalities}
        # A model that classifies by name pairs each image with its class's sentence.
        self.sentences = None if self.retrieves else sentences
        texts = (
            table.columns["text"].values[table.columns["text"].index[rows]] if self.retrieves else table.labels[rows]
        )
        self.text_ids = torch.from_numpy(np.unique(texts, return_inverse=True)[1] if self.retrieves else texts)
        self.start: dict[str, Tensor] = {}
        self.previous: dict[str, Tensor] = {}  # the features of the latest measurement

    def state_dict(self) -> dict[str, Tensor]:
        return self.start | {_PREVIOUS_PREFIX + name: features for name, features in self.previous.items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.start = {key: features for key, features in state.items() if not key.startswith(_PREVIOUS_PREFIX)}
        self.previous = {key.removeprefix(_PREVIOUS_PREFIX): state[key] for key in state if key not in self.start}

    def measure(self, reader: FeatureReader) -> Measures:
        """The first call fixes the start."""
        now = reader.read(self.samples.chunks(self.batch_size, self.rows), self.task)
        if len(self.present) == 1:
            now.pop(FUSED, None)
        present = dict(self.present)
        if self.sentences and "image" in now:
            now["text"], present["text"] = self.sentences.embedded()[self.text_ids], present["image"]
        now = {name: vectors[present[name]] if name in present else vectors for name, vectors in now.items()}
        self.start = self.start or now
        measures: Measures = {
            f"{measure}/{name}": value
            for name in _find_comparable(self.start, now)
            for measure, value in drift(self.start[name], now[name]).items()
        }
        for name in _find_comparable(self.previous, now):
            measures[f"rotation_from_previous/{name}"] = float(compute_rotations(self.previous[name], now[name]).mean())
        self.previous = now
        if (self.retrieves or self.sentences) and len(now.get("image", ())):
            measures |= pairing(now["image"], now["text"], self.text_ids[present["image"]])
        return measures


def _find_comparable(before: dict[str, Tensor], now: dict[str, Tensor]) -> list[str]:
    """Return the names whose features are non-empty and of one shape in both: a method may widen them."""
    return [name for name, old in before.items() if len(old) and name in now and now[name].shape == old.shape]
