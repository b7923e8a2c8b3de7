"""DualPrompt: Complementary Prompting for Rehearsal-free Continual Learning (Wang et al., 2022).

https://arxiv.org/abs/2204.04799
"""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.methods.base import Step
from mmcl_bench.methods.prompts.base import Blocks, RoutedPromptMethod, add_and_freeze_earlier, pick, small_random
from mmcl_bench.models.prompting import Prompt


class DualPrompt(RoutedPromptMethod):
    capturable = True

    def __init__(
        self,
        general_blocks: list[NonNegativeInt],
        general_length: PositiveInt,
        expert_blocks: Blocks,
        expert_length: PositiveInt,
        key_weight: NonNegativeFloat,
    ) -> None:
        super().__init__()
        self.general_blocks, self.general_length = general_blocks, general_length
        self.expert_blocks, self.expert_length = expert_blocks, expert_length
        self.prefixed_blocks = [*general_blocks, *expert_blocks]
        self.key_weight = key_weight
        self.experts, self.keys = nn.ParameterList(), nn.ParameterList()

    def add_prompts(self) -> None:
        if self.task == 0:
            self.general = nn.ParameterList(
                small_random(2, self.general_length, self.width) for _ in self.general_blocks
            )
        shape = len(self.expert_blocks), 2, self.expert_length, self.width
        add_and_freeze_earlier(self.experts, self.experts[-1] if self.task else small_random(*shape))
        add_and_freeze_earlier(self.keys, small_random(self.query_width))

    def distances(self, batch: Batch) -> Tensor:
        return 1 - self.query(batch) @ F.normalize(torch.stack(list(self.keys))).T

    def route(self, batch: Batch) -> Tensor:
        return self.distances(batch).argmin(1)

    def prompt(self, batch: Batch) -> Prompt:
        general = [prefix.expand(len(batch), *prefix.shape) for prefix in self.general]
        expert = pick(torch.stack(list(self.experts)), self.tasks_of(batch)).unbind(1)
        return self.prefixed([*general, *expert])

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        to_own_key = self.distances(step.batch).gather(1, step.batch.task[:, None])[:, 0]
        return loss + self.key_weight * step.batch.mean(to_own_key)
