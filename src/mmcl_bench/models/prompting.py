"""The one way that prompts enter a transformer: as more input tokens, or as more keys and values in some blocks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class Prompt:
    """For a batch: every tensor has one row for each sample."""

    tokens: Tensor | None = None  # (N, length, width); they join the input of the first block
    prefixes: Mapping[int, Tensor] = field(default_factory=dict)  # by block: (N, 2, length, width) keys and values
    read_tokens: bool = False  # the features are the mean of the outputs at `tokens`, in place of the usual ones

    def __bool__(self) -> bool:
        """A prompt of length 0 is none, so the transformer may use its cached features."""
        return any(part is not None and part.numel() for part in (self.tokens, *self.prefixes.values()))

    def channels(self, part: slice) -> "Prompt":
        tokens = None if self.tokens is None else self.tokens[..., part]
        return Prompt(tokens, {block: prefix[..., part] for block, prefix in self.prefixes.items()}, self.read_tokens)


class Promptable(nn.Module):
    """A transformer whose forward pass uses `prompt`, if there is one. It ignores prefixes beyond its depth."""

    prompt: Prompt | None = None
    token_width: int
    depth: int


@contextmanager
def prompted(transformers: list[Promptable], prompt: Prompt) -> Iterator[None]:
    """Each transformer gets its own channels of a prompt that is as wide as all of them together."""
    start = 0
    for transformer in transformers:
        transformer.prompt = prompt.channels(slice(start, start + transformer.token_width))
        start += transformer.token_width
    try:
        yield
    finally:
        for transformer in transformers:
            transformer.prompt = None


def with_tokens(sequence: Tensor, tokens: Tensor) -> Tensor:
    """After the first position, because a causal text encoder depends on its start token coming first."""
    return torch.cat([sequence[:, :1], tokens.to(sequence.dtype), sequence[:, 1:]], dim=1)


def without_tokens(sequence: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The inverse of `with_tokens`."""
    return torch.cat([sequence[:, :1], sequence[:, 1 + count :]], dim=1), sequence[:, 1 : 1 + count]


def with_prefix(key: Tensor, value: Tensor, mask: Any, prefix: Tensor) -> tuple[Tensor, Tensor, Any]:
    """Keys and values of shape (N, heads, positions, size), and any mask, with a prefix that every query sees."""
    heads, size = key.shape[1], key.shape[3]
    keys, values = prefix[..., : heads * size].unflatten(-1, (heads, size)).permute(1, 0, 3, 2, 4).to(key.dtype)
    longer = None if mask is None else F.pad(mask, (prefix.shape[2], 0), value=True)
    return torch.cat([keys, key], dim=2), torch.cat([values, value], dim=2), longer
