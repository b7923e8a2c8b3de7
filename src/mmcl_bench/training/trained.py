"""A trained model, loaded from its run's folder without the data."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmcl_bench.config.choices import BUILT_IN, installed_plugin_dirs
from mmcl_bench.config.settings import Settings
from mmcl_bench.config.sources import find_changed_files
from mmcl_bench.data.batch import Batch
from mmcl_bench.data.decode import decode_column
from mmcl_bench.errors import UserError
from mmcl_bench.models.pretrained.weights import pin_revisions, weights_in
from mmcl_bench.results.identity import flatten
from mmcl_bench.results.record import Record
from mmcl_bench.scenarios.stream import Outline, Task
from mmcl_bench.training.checkpoints import Checkpoints, ends_task, read_checkpoint
from mmcl_bench.training.learner import CPU, Learner, Position
from mmcl_bench.training.plan import Parts


class TrainedModel:
    """`model` is the network and `methods` hold what they kept, on the CPU and in evaluation mode."""

    def __init__(self, learner: Learner, record: Record) -> None:
        self._learner = learner.eval()
        self.model, self.methods, self.record = learner.model, list(learner.methods), record
        self.class_names = learner.context.outline.class_names

    @torch.no_grad()
    def predict(self, task: int | None = None, **inputs: Sequence[Any]) -> list[str]:
        """An answer for each sample. Give items as a data set's reader would: `image=[path, ...], text=[...]`.

        `task`, from 0, is needed where the scenario gives the task id.
        """
        learner = self._learner
        outline, last = learner.context.outline, learner.position.task - 1
        if outline.task_id_given != (task is not None) or (task is not None and not 0 <= task <= last):
            raise UserError(
                f"Give a task from 0 to {last}." if outline.task_id_given else "This scenario takes no task id."
            )
        batch = self._batch(inputs)
        batch = batch if task is None else batch.with_fields(task=torch.full((len(batch),), task))
        answers: list[str] = []
        for part in torch.arange(len(batch)).split(learner.settings.eval.batch_size):
            if (predictions := learner.deciding("predict").predict(batch.take(part))) is None:
                raise UserError("The method cannot answer for this task.")
            answers += learner.objective.answers(predictions, last, last if task is None else task)
        return answers

    @torch.no_grad()
    def embed(self, modality: str, items: Sequence[Any]) -> torch.Tensor:
        """For retrieval: unit vectors of images or texts, in the space that they share."""
        batch = self._batch({modality: items})
        parts = torch.arange(len(batch)).split(self._learner.settings.eval.batch_size)
        return torch.cat([self.model.embed(batch.take(part), modality) for part in parts])

    def _batch(self, inputs: dict[str, Sequence[Any]]) -> Batch:
        known, sizes = self._learner.context.outline.shapes, {len(items) for items in inputs.values()}
        if (
            len(sizes) != 1
            or 0 in sizes
            or inputs.keys() - known.keys()
            or any(isinstance(x, str) for x in inputs.values())
        ):
            raise UserError(f"Give equally long lists of items for some of: {', '.join(known)}.")
        rows, tensors = np.arange(sizes.pop()), {}
        decoding = self._learner.settings.dataset.decoding
        decoding.image_range = self._learner.context.outline.image_range or decoding.image_range
        for modality, items in inputs.items():
            values = np.concatenate(list(decode_column(modality, items, rows, decoding)))
            tensors[modality] = torch.from_numpy(self.model.prepare(modality, values))
        return Batch(tensors)


def load_model(run_dir: str | Path, config_dir: str | Path | None = None) -> TrainedModel:
    """The model as it was after the run's last finished task. Give `config_dir` if the run used one."""
    paths = [path for path in Checkpoints(Path(run_dir)).paths() if ends_task(path)]
    if not paths:
        raise UserError(f"{run_dir} has no checkpoint of a finished task.")
    checkpoint = read_checkpoint(paths[-1])
    record = Record.model_validate_json(checkpoint["record"])
    plugin_dirs = [*installed_plugin_dirs(), *([Path(config_dir)] if config_dir else [])]
    _refuse_unknown_code(record, plugin_dirs)
    backbone = pin_revisions(record.config["backbone"], record.provenance.weights)
    settings = Settings.model_validate(record.config | {"backbone": backbone, "plugin_dirs": plugin_dirs})
    outline = Outline(**checkpoint["outline"] | {"tasks": [Task(**task) for task in checkpoint["outline"]["tasks"]]})
    if weights_in(settings.backbone, outline.shapes) != record.provenance.weights:
        raise UserError(f"The run used other pretrained weights than are here now: {record.provenance.weights}.")
    parts = Parts.of(settings)
    if changed := find_changed_files(settings, record.provenance):
        warnings.warn(
            f"{', '.join(changed)} changed after {run_dir} was trained, so predictions may differ from the run's.",
            stacklevel=2,
        )
    learner = Learner(settings, parts, outline, CPU)
    learner.restore_state(checkpoint["state"], Position(*checkpoint["position"]))
    return TrainedModel(learner, record)


def _refuse_unknown_code(record: Record, plugin_dirs: list[Path]) -> None:
    """A run's folder may come from anyone, so it may name only code that the user's own config files name."""
    configs = [path for folder in (BUILT_IN, *plugin_dirs) for path in folder.glob("*/*.yaml")]
    known = {name for path in configs for name in re.findall(r"_target_:\s*[\"']?([\w.]+)", path.read_text("utf-8"))}
    for key, target in flatten(record.config).items():
        if key.endswith("_target_") and target not in known:
            raise UserError(f"The run uses {target}. Pass config_dir, the folder whose YAML file names it.")
