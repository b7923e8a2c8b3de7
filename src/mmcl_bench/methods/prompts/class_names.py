"""A dual encoder's class names as a head that learns through a text prompt."""

from contextlib import nullcontext
from typing import cast

import torch
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.models.pretrained.tower import Tower
from mmcl_bench.models.prompting import Prompt, prompted


def text_tower(model: DualEncoder) -> Tower:
    return cast(Tower, model.encoder("text"))


class PromptedClassNames(nn.Module):
    model: DualEncoder
    finished: Tensor

    def __init__(self, model: DualEncoder, length: int) -> None:
        super().__init__()
        vars(self)["model"] = model  # not a submodule: this head is part of the model
        self.tokens = nn.Parameter(0.02 * torch.randn(length, text_tower(model).token_width)) if length else None

    def embeddings(self) -> Tensor:
        names = Batch({"text": self.model.class_inputs})
        prompt = None if self.tokens is None else Prompt(self.tokens.expand(len(names), -1, -1))
        with prompted([text_tower(self.model)], prompt) if prompt else nullcontext():
            return self.model.embed(names, "text")

    def finish(self) -> None:
        """The prompt will not change again, so neither will the embeddings."""
        self.register_buffer("finished", self.embeddings())

    def forward(self, features: Tensor) -> Tensor:
        embeddings = self.finished if hasattr(self, "finished") else self.embeddings()
        return self.model.similarity_scale * features @ embeddings.T
