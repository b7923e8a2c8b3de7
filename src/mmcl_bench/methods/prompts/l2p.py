"""L2P: Learning to Prompt for Continual Learning (Wang et al., 2022). https://arxiv.org/abs/2112.08654"""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import UserError
from mmcl_bench.methods.base import Step
from mmcl_bench.methods.prompts.base import PromptMethod, pick, small_random
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.models.prompting import Prompt


class L2P(PromptMethod):
    capturable = True

    def __init__(
        self,
        pool_size: PositiveInt,
        top_k: PositiveInt,
        length: NonNegativeInt,
        key_weight: NonNegativeFloat,
        diversify: bool,
        read: Literal["prompts", "features"],
    ) -> None:
        super().__init__()
        if top_k > pool_size:
            raise UserError(f"method.top_k={top_k} is more than the pool holds. Raise method.pool_size.")
        self.pool_size, self.top_k, self.length = pool_size, top_k, length
        self.key_weight, self.diversify, self.read = key_weight, diversify, read

    def add_prompts(self) -> None:
        if self.task == 0:
            self.keys = small_random(self.pool_size, self.query_width)
            self.pool = small_random(self.pool_size, self.length, self.width)

    def distances(self, batch: Batch) -> Tensor:
        return 1 - self.query(batch) @ F.normalize(self.keys).T

    def choose(self, batch: Batch, learning: bool) -> Tensor:
        """The nearest keys. In learning, those that earlier tasks used often count as farther."""
        distances = self.distances(batch)
        if learning and self.diversify:
            distances = distances * (1 + sum(self.get_buffer(f"uses_in_task_{task}") for task in range(self.task)))
        return distances.topk(self.top_k, largest=False).indices

    def prompt(self, batch: Batch) -> Prompt:
        tokens = self.origin + pick(self.pool, self.choose(batch, self.training)).flatten(1, 2)
        # Only a dual encoder's usual features can be compared with class names.
        return Prompt(tokens, read_tokens=self.read == "prompts" and not isinstance(self.model, DualEncoder))

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        to_chosen = self.distances(step.batch).gather(1, self.choose(step.batch, learning=True))
        return loss + self.key_weight * step.batch.mean(to_chosen.sum(1))

    @torch.no_grad()
    def end_task(self, samples: Samples) -> None:
        if self.diversify:
            chosen = torch.cat([self.choose(batch, learning=True) for batch in samples.chunks(self.context.batch_size)])
            self.register_buffer(f"uses_in_task_{self.task}", F.one_hot(chosen, self.pool_size).sum((0, 1)))
