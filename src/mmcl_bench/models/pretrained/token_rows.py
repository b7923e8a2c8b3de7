"""Pads tokenized texts to rows of one width, and never truncates them unless the config asks for it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from mmcl_bench.data.records import Array
from mmcl_bench.errors import UserError
from mmcl_bench.models.base import PAD
from mmcl_bench.scenarios.stream import Stream

Sequences = Sequence[Sequence[int]]


@dataclass
class TokenPadder:
    """All token counts include special tokens.

    Args:
        noun: The name of the sequences in messages.
        model_limit: The most tokens that the model accepts.
        override: The config override that enables truncation.
        truncate_to: The length to truncate to; None refuses a sequence over `model_limit`.
        suffix_length: The number of closing tokens, which truncation keeps.
        min_width: The least row width. Rows of different data sets share a batch only if their widths are equal.
    """

    noun: str
    model_limit: int
    override: str
    truncate_to: int | None = None
    suffix_length: int = 1
    min_width: int = 1

    @property
    def max_length(self) -> int:
        return min(self.truncate_to or self.model_limit, self.model_limit)

    def fit(self, sequences: Sequences) -> list[str]:
        """Raise `min_width` to hold `sequences`. Return a note if any will be truncated."""
        self.min_width = self._get_width(sequences)
        overflow = self._describe_overflow(sequences)
        return [f"{overflow}, and are truncated because {self.override.partition('=')[0]} is set."] if overflow else []

    def pad(self, sequences: Sequences) -> Array:
        """Return an (N, width) array of `sequences`, padded with PAD."""
        width = self._get_width(sequences)
        rows = np.full((len(sequences), width), PAD)
        for row, tokens in zip(rows, sequences, strict=True):
            if len(tokens) > width:
                tokens = [*tokens[: width - self.suffix_length], *tokens[-self.suffix_length :]]
            row[: len(tokens)] = tokens
        return rows

    def _get_width(self, sequences: Sequences) -> int:
        if self.truncate_to is not None:
            return self.max_length
        if overflow := self._describe_overflow(sequences):
            raise UserError(
                f"{overflow}, which is the model's limit. Shorten them, or set {self.override} to truncate."
            )
        return max([self.min_width, *map(len, sequences)])

    def _describe_overflow(self, sequences: Sequences) -> str | None:
        lengths = [len(tokens) for tokens in sequences if len(tokens) > self.max_length]
        if not lengths:
            return None
        count = f"{len(lengths):,} of {len(sequences):,} {self.noun}"
        return f"{count} (longest: {max(lengths):,} tokens) exceed {self.max_length:,} tokens"


class TokenizingModule(nn.Module, ABC):
    @abstractmethod
    def fit_token_rows(self, texts: list[str], answers: list[str]) -> list[str]:
        """Set the row widths from all of a stream's `texts` and `answers`. Return notes on truncation."""


def fit_token_rows(model: nn.Module, stream: Stream) -> list[str]:
    """Size the token rows of `model` for `stream`, before any column is prepared. Widths are padding only.

    Returns:
        Notes that count the texts that the config truncates.

    Raises:
        UserError: If a text exceeds the model's limit.
    """
    modules = [module for module in model.modules() if isinstance(module, TokenizingModule)]
    if not modules:
        return []
    tables = [part.table for part in (*stream.train, *stream.test)]
    texts = _list_distinct([table.columns["text"].values for table in tables if "text" in table.columns])
    answers = _list_distinct([table.answers.values for table in tables if table.answers])
    return [note for module in modules for note in module.fit_token_rows(texts, answers)]


def _list_distinct(arrays: list[Array]) -> list[str]:
    distinct_arrays = {id(array): array for array in arrays}.values()  # tasks share their table's arrays
    return list({text for array in distinct_arrays for text in array.tolist()})
