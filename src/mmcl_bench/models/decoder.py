"""A small transformer that writes answers byte by byte. Bytes are a vocabulary that no task's data has shaped."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.records import Array
from mmcl_bench.models.generation import decode_greedily, token_rows
from mmcl_bench.models.linear import Linear

_BYTES, _HEADS = 256, 4
_END = 0  # also what the first position reads
Cache = list[Tensor]  # one block's keys and values so far


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_heads = nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width))
        self.from_heads = Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), Linear(width, 4 * width), nn.ReLU(), Linear(4 * width, width)
        )

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        """`x` is a whole sequence if the cache is empty, and otherwise the one next position."""
        query, *new = self.to_heads(x).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        whole = not cache
        cache[:] = new if whole else [torch.cat(pair, dim=2) for pair in zip(cache, new, strict=True)]
        attended = F.scaled_dot_product_attention(query, cache[0], cache[1], is_causal=whole)
        x = x + self.from_heads(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class ByteDecoder(nn.Module):
    """No parameter's shape depends on the data, so a later task's longer answers change no earlier weight.

    Args:
        max_answer_bytes: The length of the longest training answer.
        max_tokens: The most bytes to learn and to generate, with the end token; None fits every training answer.
        learned_positions: The size of the position table, which repeats under a fixed code of the repetition's index.
    """

    def __init__(
        self,
        context_width: int,
        max_answer_bytes: int,
        width: Annotated[int, Field(gt=0, multiple_of=_HEADS)],
        blocks: PositiveInt,
        max_tokens: PositiveInt | None,
        learned_positions: PositiveInt,
    ) -> None:
        super().__init__()
        self.max_tokens = max_tokens or max_answer_bytes + 1
        self.context = Linear(context_width, width)
        self.tokens, self.positions = nn.Embedding(_BYTES, width), nn.Embedding(learned_positions, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(blocks))
        self.head = nn.Sequential(nn.LayerNorm(width), Linear(width, _BYTES))

    def prepare(self, answers: Array) -> Array:
        return token_rows([answer.encode() for answer in answers.tolist()], self.max_tokens, [_END])

    def texts(self, tokens: Tensor) -> list[str]:
        return [bytes(token for token in row if token > _END).decode(errors="replace") for row in tokens.tolist()]

    def forward(self, features: Tensor, answer: Tensor) -> Tensor:
        previous = F.pad(answer[:, :-1].clamp(min=0), (1, 0), value=_END)
        return self._logits(self.context(features), previous, [[] for _ in self.blocks])

    def generate(self, features: Tensor) -> Tensor:
        context = self.context(features)
        caches: list[Cache] = [[] for _ in self.blocks]

        def advance(tokens: Tensor) -> Tensor:
            return self._logits(context, tokens, caches)[:, -1]

        start = torch.full((len(features), 1), _END, device=features.device)
        return decode_greedily(advance(start), advance, _END, self.max_tokens)

    def _logits(self, context: Tensor, tokens: Tensor, caches: list[Cache]) -> Tensor:
        seen = caches[0][0].shape[2] if caches[0] else 0
        end, table_size = seen + tokens.shape[1], self.positions.num_embeddings
        positions = torch.arange(seen, end, device=tokens.device)
        x = self.tokens(tokens) + self.positions((positions % table_size).expand_as(tokens)) + context[:, None]
        if end > table_size:
            x = x + _encode_repetitions(positions // table_size, x.shape[-1])
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cache)
        return self.head(x)


def _encode_repetitions(indices: Tensor, width: int) -> Tensor:
    """Return an (L, width) sinusoidal code of `indices` that is exactly zero at index 0."""
    frequencies = torch.arange(1, width + 1, device=indices.device) * (torch.pi / (width + 1))
    return (indices[:, None] * frequencies).sin()
