"""Rows of tokens, and greedy decoding."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.records import Array
from mmcl_bench.models.base import PAD


def token_rows(sequences: Sequence[Sequence[int]], width: int, end: Sequence[int] = ()) -> Array:
    """Each sequence cut to fit, closed by `end`, and padded."""
    rows = np.full((len(sequences), width), PAD)
    for row, sequence in zip(rows, sequences, strict=True):
        tokens = [*sequence[: width - len(end)], *end]
        row[: len(tokens)] = tokens
    return rows


def trimmed(tokens: Tensor, padding: int = PAD, max_static_width: int = 32) -> Tensor:
    """Return (N, L) `tokens` without the trailing columns that hold only `padding`.

    Trimming synchronizes with an accelerator and breaks a compiled graph, so there it is skipped for an L of at most
    `max_static_width`.
    """
    if tokens.shape[1] <= max_static_width and (not tokens.is_cpu or torch.compiler.is_compiling()):
        return tokens
    return tokens[:, : max(int((tokens != padding).sum(1).max()), 1)]


def decode_greedily(first_logits: Tensor, advance: Callable[[Tensor], Tensor], end: int, max_tokens: int) -> Tensor:
    """`advance` feeds each sample's latest token to a decoder with a key-value cache, and returns the next logits."""
    latest = first_logits.argmax(-1)
    columns, done = [latest], latest == end
    while len(columns) < max_tokens and not done.all():
        latest = advance(latest[:, None]).argmax(-1)
        columns.append(torch.where(done, PAD, latest))
        done = done | (latest == end)
    return F.pad(torch.stack(columns, dim=1), (0, max_tokens - len(columns)), value=PAD)
