"""A small text encoder, trained from scratch."""

import re
import zlib
from collections import Counter
from typing import Literal

import numpy as np
from pydantic import PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.records import Array
from mmcl_bench.data.words import split_tokens
from mmcl_bench.errors import UserError
from mmcl_bench.models.base import Encoder, InputSpec
from mmcl_bench.models.generation import trimmed
from mmcl_bench.models.linear import Linear

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
_ALPHANUMERIC_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_TOKENIZERS = {"unicode": split_tokens, "alphanumeric": lambda text: _ALPHANUMERIC_WORD.findall(text.casefold())}
_MAX_STATIC_WIDTH = 1024  # padding costs only an embedding lookup here


class BagOfWords(Encoder):
    """The mean embedding of a text's tokens. They are hashed, since a fitted vocabulary would leak later tasks.

    Args:
        buckets: The number of hash values.
        max_words: Keep only each text's first tokens; None keeps all.
        tokenizer: `alphanumeric` drops combining marks and symbols. Format 1 runs were trained with it.
    """

    def __init__(
        self,
        spec: InputSpec,
        buckets: PositiveInt,
        max_words: PositiveInt | None,
        width: PositiveInt,
        tokenizer: Literal["unicode", "alphanumeric"] = "unicode",
    ) -> None:
        super().__init__()
        if tokenizer == "alphanumeric" and max_words is None:
            raise UserError("backbone.text.tokenizer=alphanumeric requires a value for backbone.text.max_words.")
        self.buckets, self.max_words, self.width, self.tokenizer = buckets, max_words, width, tokenizer
        self.padded_length = max_words or min(max(spec.max_text_tokens, 1), buckets)
        self.embedding = nn.Embedding(buckets + 1, width, padding_idx=0)
        self.dense = Linear(width, width)

    def prepare(self, values: Array) -> Array:
        """Return (N, L) entries of `bucket + (count - 1) * (buckets + 1)`, padded with 0.

        One entry for each distinct bucket bounds L by `buckets`, however long a text is.
        """
        tokenize, base = _TOKENIZERS[self.tokenizer], self.buckets + 1
        max_count = np.iinfo(np.int32).max // base
        entries = np.zeros((len(values), self.padded_length), np.int32)
        for row, text in enumerate(values.tolist()):
            counts = Counter(1 + zlib.crc32(word.encode()) % self.buckets for word in tokenize(text)[: self.max_words])
            if len(counts) > entries.shape[1]:  # a text given to `predict` may be longer than any in the stream
                entries = np.pad(entries, ((0, 0), (0, len(counts) - entries.shape[1])))
            entries[row, : len(counts)] = [key + (min(count, max_count) - 1) * base for key, count in counts.items()]
        return entries

    def forward(self, entries: Tensor) -> Tensor:
        entries, base = trimmed(entries, 0, _MAX_STATIC_WIDTH), self.buckets + 1
        counts = ((entries + self.buckets) // base)[..., None]  # 0 for padding
        return self.dense((self.embedding(entries % base) * counts).sum(1) / counts.sum(1).clamp(min=1)).relu()
