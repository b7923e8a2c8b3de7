"""Fusing one feature vector for each modality into one. An absent modality has no effect on the result."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from mmcl_bench.models.linear import Linear
from mmcl_bench.models.prompting import Prompt, Promptable, with_prefix, with_tokens, without_tokens

_HEADS = 4


class Concatenate(nn.Module):
    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.width = sum(widths)

    def forward(self, features: list[Tensor], present: Mapping[int, Tensor]) -> Tensor:
        kept = [x * present[k][:, None] if k in present else x for k, x in enumerate(features)]
        return torch.cat(kept, dim=1) if len(kept) > 1 else kept[0]


class _Projected(nn.Module):
    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.width = width
        self.projections = nn.ModuleList(Linear(inputs, width) for inputs in widths)

    def tokens(self, features: list[Tensor], present: Mapping[int, Tensor]) -> tuple[Tensor, Tensor]:
        """(N, modalities, width) projections, zero where absent, and the (N, modalities, 1) presence mask."""
        always = torch.ones(len(features[0]), dtype=torch.bool, device=features[0].device)
        mask = torch.stack([present.get(k, always) for k in range(len(features))], dim=1)[..., None]
        return torch.stack(
            [project(x) for project, x in zip(self.projections, features, strict=True)], dim=1
        ) * mask, mask


def _softmax_over_present(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(dim)


class Gated(_Projected):
    """A gated multimodal unit (Arevalo et al., 2017), with the gates normalised over the modalities present."""

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__(widths, width)
        self.gates = Linear(len(widths) * width, len(widths) * width)

    def forward(self, features: list[Tensor], present: Mapping[int, Tensor]) -> Tensor:
        tokens, mask = self.tokens(features, present)
        gates = _softmax_over_present(self.gates(tokens.flatten(1)).view_as(tokens), mask, dim=1)
        return (gates * tokens.tanh()).sum(1)


class Attention(_Projected, Promptable):
    """Self-attention among the modalities, then their mean."""

    depth = 1

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__(widths, width)
        self.token_width = width
        self.norm = nn.LayerNorm(width)
        self.query_key_value = Linear(width, 3 * _HEADS * (width // _HEADS))
        self.output = Linear(_HEADS * (width // _HEADS), width)

    def forward(self, features: list[Tensor], present: Mapping[int, Tensor]) -> Tensor:
        tokens, mask = self.tokens(features, present)
        prompt = self.prompt or Prompt()
        if prompt.tokens is None:
            return _mean(self._attend(tokens, mask, prompt), mask)
        longer = with_tokens(mask, torch.ones_like(prompt.tokens[..., :1]))
        outputs = self._attend(with_tokens(tokens, prompt.tokens), longer, prompt)
        tokens, at_prompt = without_tokens(outputs, prompt.tokens.shape[1])
        return at_prompt.mean(1) if prompt.read_tokens else _mean(tokens, mask)

    def _attend(self, tokens: Tensor, mask: Tensor, prompt: Prompt) -> Tensor:
        query, key, value = (
            self.query_key_value(self.norm(tokens)).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        )
        visible = mask.mT[:, None]
        if 0 in prompt.prefixes:
            key, value, visible = with_prefix(key, value, visible, prompt.prefixes[0])
        attention = _softmax_over_present(query @ key.mT / key.shape[-1] ** 0.5, visible, dim=-1)
        return tokens + self.output((attention @ value).transpose(1, 2).flatten(2))


def _mean(tokens: Tensor, mask: Tensor) -> Tensor:
    return (tokens * mask).sum(1) / mask.sum(1).clamp(min=1)


FUSIONS = {"concat": Concatenate, "gated": Gated, "attention": Attention}
