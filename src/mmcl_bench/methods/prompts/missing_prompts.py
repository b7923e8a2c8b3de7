"""Missing-aware prompts (Lee et al., 2023), a set for each task. https://arxiv.org/abs/2303.03369"""

from dataclasses import replace

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.methods.prompts.base import Blocks, pick, small_random
from mmcl_bench.methods.prompts.s_prompts import SPrompts
from mmcl_bench.models.prompting import Prompt


class MissingPrompts(SPrompts):
    """The paper learns one task. For several, the heads and the routing are those of S-Prompts."""

    needs = replace(SPrompts.needs, modalities=2)
    capturable = True

    def __init__(self, length: NonNegativeInt, blocks: Blocks, centres: PositiveInt, by_pattern: bool) -> None:
        super().__init__(length, text_length=0, centres=centres)
        self.prefixed_blocks, self.by_pattern = blocks, by_pattern

    @property
    def pattern_count(self) -> int:
        return 2 ** len(self.context.outline.shapes) - 1 if self.by_pattern else 1

    def patterns(self, batch: Batch) -> Tensor:
        """A number from 0 for each set of modalities that a sample can have."""
        bits = [batch.presence(modality) * 2**k for k, modality in enumerate(self.context.outline.shapes)]
        return (torch.stack(bits).sum(0) - 1) % self.pattern_count

    def new_prompt(self) -> Tensor:
        return small_random(self.pattern_count, len(self.prefixed_blocks), 2, self.length, self.width)

    def prompt(self, batch: Batch) -> Prompt:
        prefixes = pick(torch.cat(list(self.prompts)), self.tasks_of(batch) * self.pattern_count + self.patterns(batch))
        return self.prefixed(prefixes.unbind(1))
