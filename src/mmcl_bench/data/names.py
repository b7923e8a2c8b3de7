"""Users' names for classes, tasks and splits."""

import re
import unicodedata
from collections.abc import Iterable

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev", "eval"), "validation"
)
_INVISIBLE = str.maketrans(
    "\u00a0\u202f", "  ", "\ufeff\u200b\u2060\u200e\u200f"
)  # no-break spaces, and marks of no width
_MOST_LISTED = 8


def tidy(text: str) -> str:
    """Without invisible marks or spaces around it, and with accents in one form: macOS writes the other."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text).translate(_INVISIBLE)).strip()


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Each name once, with 2 before 10."""

    def key(name: str) -> tuple[list[int | str], str]:
        return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))], name

    return sorted(set(names), key=key)


def listed(names: Iterable[str], most: int = _MOST_LISTED) -> str:
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def split_called(name: str) -> str | None:
    return _SPLITS.get(name.casefold())


def split_within(name: str) -> str | None:
    """Return the split in a name such as `seg_train`, `trainset` or `test-00000`, if it contains exactly one."""
    words = (re.sub("(data)?(set)?$", "", word) for word in re.findall(r"[^\W\d_]+", name.casefold()))
    mentioned = {_SPLITS[word] for word in words if word in _SPLITS}
    return mentioned.pop() if len(mentioned) == 1 else None
