"""Format 1 replay memories of image-text pairs lack the `text` field."""

from typing import Any


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    state = checkpoint["state"]
    for key in [key for key in state if key.endswith(".fields:image")]:
        # The memory holds tokens, not strings. Hashes are non-negative, so these ids equal no other caption's.
        text_ids = state[key].new_tensor(range(-len(state[key]), 0))
        state.setdefault(key.removesuffix("image") + "text", text_ids)
