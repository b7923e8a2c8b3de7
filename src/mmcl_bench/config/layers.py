"""A config layer: the values that one file, one recipe entry or the command line sets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

COMMAND_LINE = "command line"


@dataclass(frozen=True)
class Layer:
    source: str  # shown in errors and by --help
    values: dict[str, Any]  # by dotted key
    is_recipe: bool = False

    def sets(self, key: str) -> bool:
        """Return whether this layer sets `key`, a key below it, or a key above it that replaces it."""
        return any(
            f"{own}.".startswith(f"{key}.") or (key.startswith(f"{own}.") and value != {})
            for own, value in self.values.items()
        )


def flatten_values(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return `values` by dotted key. An empty mapping is kept as a value, as in `parts: {mnist: {}}`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_section = isinstance(value, Mapping) and value
        flat |= flatten_values(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat


def find_last_index(layers: Iterable[Layer], *keys: str) -> int:
    """Return the index of the last layer that sets any of `keys`, or -1 if none does."""
    return max((index for index, layer in enumerate(layers) if any(map(layer.sets, keys))), default=-1)
