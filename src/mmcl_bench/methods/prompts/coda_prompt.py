"""CODA-Prompt: COntinual Decomposed Attention-based Prompting (Smith et al., 2023). https://arxiv.org/abs/2211.13218"""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.methods.base import Step
from mmcl_bench.methods.prompts.base import Blocks, PromptMethod, add_and_freeze_earlier
from mmcl_bench.models.prompting import Prompt


class CodaPrompt(PromptMethod):
    """Each task adds (blocks, components, size) rows to the paper's P, K and A."""

    capturable = True

    def __init__(
        self, components: PositiveInt, length: PositiveInt, blocks: Blocks, orthogonality: NonNegativeFloat
    ) -> None:
        super().__init__()
        self.components, self.length, self.prefixed_blocks = components, length, blocks
        self.orthogonality = orthogonality
        self.prompts, self.keys, self.attention = nn.ParameterList(), nn.ParameterList(), nn.ParameterList()

    def add_prompts(self) -> None:
        sizes = 2 * self.length * self.width, self.query_width, self.query_width
        for rows, size in zip((self.prompts, self.keys, self.attention), sizes, strict=True):
            new = torch.randn(len(self.prefixed_blocks), self.components, size)
            add_and_freeze_earlier(rows, _orthonormalised(new, [old.detach().cpu() for old in rows]))

    def matrices(self) -> list[Tensor]:
        return [torch.cat(list(rows), dim=1) for rows in (self.prompts, self.keys, self.attention)]

    def prompt(self, batch: Batch) -> Prompt:
        prompts, keys, attention = self.matrices()
        weights = F.cosine_similarity(self.query(batch)[:, None, None] * attention, keys, dim=-1)
        return self.prefixed(torch.einsum("nbm,bms->bns", weights, prompts).unflatten(-1, (2, self.length, self.width)))

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        if not self.orthogonality:
            return loss
        products = torch.cat([rows @ rows.mT for rows in self.matrices()])
        errors = products - torch.eye(products.shape[1], device=products.device)
        return loss + self.orthogonality * errors.square().mean((1, 2)).sum()


def _orthonormalised(new: Tensor, old: list[Tensor]) -> Tensor:
    """Unit rows at right angles to the old ones and to each other, for as long as there are directions left."""
    basis = torch.linalg.qr(torch.cat([*old, new], dim=1).mT).Q.mT
    found = basis[:, sum(rows.shape[1] for rows in old) :]
    return torch.cat([found, F.normalize(new[:, found.shape[1] :], dim=-1)], dim=1)
