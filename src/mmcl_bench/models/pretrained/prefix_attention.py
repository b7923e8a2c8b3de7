"""Prefixes in transformers' own blocks, through its interface for custom attention."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from mmcl_bench.models.prompting import with_prefix

_NAME = "mmcl_prefixes"


@dataclass(frozen=True)
class Prefixed:
    """Passed to a block as its mask: the one argument that every model hands on to its attention untouched."""

    mask: Tensor | None
    prefix: Tensor


def accept_prefixes(blocks: nn.ModuleList) -> int:
    """Let the blocks take a `Prefixed` mask. Returns the width of their tokens."""
    from transformers import AttentionInterface

    plain = AttentionInterface()["sdpa"]

    def attend(module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any) -> Any:
        if isinstance(mask, Prefixed):
            key, value, mask = with_prefix(key, value, mask.mask, mask.prefix)
        return plain(module, query, key, value, mask, **options)

    AttentionInterface.register(_NAME, attend)
    config: Any = next(module.config for module in blocks.modules() if hasattr(module, "is_causal"))
    config._attn_implementation = _NAME  # the blocks share it
    return config.hidden_size
