"""S-Prompts Learning with Pre-trained Transformers (Wang, Huang and Hong, 2022). https://arxiv.org/abs/2207.12819"""

from copy import deepcopy
from typing import cast

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.prompts.base import RoutedPromptMethod, add_and_freeze_earlier, pick, small_random
from mmcl_bench.methods.prompts.centres import Centres
from mmcl_bench.methods.prompts.class_names import PromptedClassNames, text_tower
from mmcl_bench.models.fused import FusedModel
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.models.prompting import Prompt
from mmcl_bench.objectives.base import EXCLUDED
from mmcl_bench.objectives.classify import Classify


class SPrompts(RoutedPromptMethod):
    """Each task has its own prompt and its own head: a linear one (S-iPrompts), or on a dual encoder the class names
    under a text prompt (S-liPrompts)."""

    capturable = True
    learns_single_class_tasks = True  # routing selects the task, and so its one class

    def __init__(self, length: NonNegativeInt, text_length: NonNegativeInt, centres: PositiveInt) -> None:
        super().__init__()
        self.length, self.text_length = length, text_length
        self.prompts, self.heads, self.centres = nn.ParameterList(), nn.ModuleList(), Centres(centres)

    def set_up(self) -> None:
        super().set_up()
        self.isolates_tasks = self.context.outline.task_id_given  # type: ignore[misc]  # or a later task may win a sample
        if isinstance(self.model, DualEncoder) and self.text_length:
            text_tower(self.model).accept_prompts()

    def new_prompt(self) -> Tensor:
        return small_random(self.length, self.width)

    def new_head(self) -> nn.Module:
        if isinstance(self.model, DualEncoder):
            return PromptedClassNames(self.model, self.text_length)
        untrained = cast(FusedModel, self.model).classifier.requires_grad_(False)
        return deepcopy(untrained).requires_grad_(True)

    def add_prompts(self) -> None:
        add_and_freeze_earlier(self.prompts, self.new_prompt())
        self.heads.requires_grad_(False).append(self.new_head())

    def prompt(self, batch: Batch) -> Prompt:
        return Prompt(self.origin + pick(torch.stack(list(self.prompts)), self.tasks_of(batch)))

    def head(self, features: Tensor, batch: Batch) -> Tensor:
        tasks, classes = self.tasks_of(batch), cast(Classify, self.objective)
        by_task = torch.stack([head(features).float() for head in self.heads], dim=1)
        logits = by_task.take_along_dim(tasks[:, None, None], dim=1)[:, 0]
        return logits.masked_fill(classes.seen_by[self.latest] & ~classes.of_task[tasks], EXCLUDED)

    def route(self, batch: Batch) -> Tensor:
        return self.centres.nearest_task(self.frozen_features(batch))

    @torch.no_grad()
    def end_task(self, samples: Samples) -> None:
        chunks = [self.frozen_features(batch) for batch in samples.chunks(self.context.batch_size)]
        self.centres.add(self.task, {name: torch.cat([chunk[name] for chunk in chunks]) for name in self.towers})
        if isinstance(head := self.heads[-1], PromptedClassNames):
            head.finish()
