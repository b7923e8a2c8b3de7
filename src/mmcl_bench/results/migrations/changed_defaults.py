"""Built-in defaults that changed after format 1, whose records do not say which keys the user set."""

from collections.abc import Mapping
from typing import Any

# The key, its format 1 default, and the default that replaced it.
_CHANGED_DEFAULTS = [
    ("optimizer.lr", 1e-3, 3e-3),  # of the prompt methods
    ("backbone.text.max_words", 32, None),
    ("backbone.text.max_words", 128, None),
    ("backbone.text.max_tokens", 128, None),
    ("backbone.decoder.max_tokens", 32, None),
    ("backbone.max_question_tokens", 64, None),
    ("backbone.max_answer_tokens", 12, None),
    ("method.diversify", True, False),
    ("method.read", "features", "prompts"),
    ("method.noise", True, "auto"),
]


def migrate_record(record: dict[str, Any]) -> None:
    record["config"]["train"].setdefault("min_steps", None)


def is_changed_default(config: Mapping[str, Any], key: str, stored: Any, current: Any) -> bool:
    """Return whether `stored` was the default of `key` for the format 1 `config`, and `current` is its default now."""
    slot, _, option = key.partition(".")
    if slot in ("method", "addon"):
        if option == "memory_size":  # an experiment's budget now replaces the method's own default
            experiment = config.get("experiment")
            return bool(experiment) and (stored == 1000 or (experiment, stored) == ("split_mnist", 2000))
        key = f"method.{option}"
    return (key, stored, current) in _CHANGED_DEFAULTS
