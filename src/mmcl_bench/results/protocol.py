"""Classifies config keys as protocol (equal in a fair comparison) or recipe (a method's own choice)."""

import re
from collections.abc import Mapping
from typing import Any

MEMORY_KEYS = ("method.memory_size", "addon.memory_size")

_PROTOCOL_GROUPS = ("dataset", "scenario", "missing", "eval", "backbone")
# These select which parameters train, or how rows are batched. Each encoder repeats the backbone's keys.
_EXCEPTIONS = re.compile(r"eval\.batch_size|backbone\.(\w+\.)*(frozen|lora_\w+|train_blocks|train_text)")


def is_protocol_key(key: str) -> bool:
    """Return whether the dotted config `key` must be equal for two runs to be compared.

    The protocol is the data, the stream, the evaluation, the pretrained weights or architecture, and the memory
    budget. What is frozen, the optimizer, the schedule and a method's other options are its recipe.
    """
    return key in MEMORY_KEYS or (key.partition(".")[0] in _PROTOCOL_GROUPS and not _EXCEPTIONS.fullmatch(key))


def get_memory_budget(config: Mapping[str, Any]) -> int | None:
    """Return the number of samples that the method and its add-on may store, or None if neither has a memory."""
    sizes = [(config.get(slot) or {}).get("memory_size") for slot in ("method", "addon")]
    budgets = [size for size in sizes if size is not None]
    return sum(budgets) if budgets else None
