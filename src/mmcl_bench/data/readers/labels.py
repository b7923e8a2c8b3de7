"""Checks on a whole column of labels: alternative spellings, lists of labels, and placeholders for no label."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from mmcl_bench.data.names import listed

UNLABELLED_VALUES = ("-1", "-100")  # the Hub's placeholder, and PyTorch's ignore_index

_INTEGER = re.compile(r"-?\d+")
_FLOAT = re.compile(r"-?\d{1,15}(?:[.,]0+|(?:\.\d+)?[eE][-+]\d\d)")  # 1.0, or 1.00E+00 as NumPy and Excel write it
_QUOTED_ITEM = r"""(?:'[^']*'|"[^"]*")"""
# As Python, NumPy or JSON prints it. "(0, 10]" is an interval, and "[UNK]" a name.
_LIST = re.compile(rf"[\[({{]\s*(?:{_QUOTED_ITEM}[\s,]*)+[\])}}]|\[[-\d\s.,]*\]|\[[^\[\]]+,[^\[\]]+\]")


def normalize_keyword(name: str) -> str:
    """Return `name` without differences in letter case, character width, apostrophes or a final period."""
    return unicodedata.normalize("NFKC", name).casefold().replace("’", "'").removesuffix(".")


def normalize_integer(name: str) -> str:
    """Return "1" for "1.0", and any other name unchanged. Leading zeros are significant."""
    if _FLOAT.fullmatch(name) and (value := float(name.replace(",", "."))).is_integer():
        return str(int(value))
    return name


def unify_spellings(names: list[str], get_training_names: Callable[[], Iterable[str]]) -> tuple[list[str], list[str]]:
    """Replace alternative spellings by the one that the training split uses.

    "1" and "1.0" are always one name. A name that `normalize_keyword` maps to a more frequent one is a typo if it
    occurs at most once in training, and otherwise stays distinct. So do single characters, such as "a" and "A".

    Args:
        names: The name in each row of one split.
        get_training_names: Returns the same for the training split. It is called only if a name may change.

    Returns:
        The name in each row, and a note on the replacements, if there are any.
    """
    keys = {name: _get_spelling_key(name) for name in dict.fromkeys(names)}
    if len(set(keys.values())) == len(keys) and not any(map(_INTEGER.fullmatch, keys.values())):
        return names, []
    counts, spellings = Counter(get_training_names()), defaultdict(list)
    for name, _ in counts.most_common():
        spellings[_get_spelling_key(name)].append(name)
    replacements = {}
    for name, key in keys.items():
        if candidates := spellings[key]:
            if _INTEGER.fullmatch(key):
                replacements[name] = min(candidates, key=lambda candidate: (len(candidate), candidate))
            elif counts[name] <= 1 and counts[name] < counts[candidates[0]]:
                replacements[name] = candidates[0]
    changes = [f"{name!r} as {replacement!r}" for name, replacement in replacements.items() if name != replacement]
    return [replacements.get(name, name) for name in names], [f"Read {listed(changes, 4)}."] if changes else []


def find_label_list(names: Collection[str]) -> str | None:
    """Return the first of the distinct `names` that is a list of labels, such as "['sea', 'sky']" or "sea|sky"."""
    for name in names:
        parts = [part.strip() for part in re.split(r"[,;|]", name)]
        is_joined = len(parts) > 1 and all(part in names for part in parts)
        # Two integers and a comma are also a decimal number, which sits among its own parts in a rating scale.
        if _LIST.fullmatch(name) or (is_joined and not re.fullmatch(r"\d+,[05]", name)):
            return name
    return None


def find_unlabelled_value(names: Collection[str]) -> str | None:
    """Return -1 or -100 if it is the only negative among integer `names`. The pair -1 and 1 is a binary task."""
    values = set(map(normalize_integer, names))
    others = [value for value in values if not value.isdecimal()]
    return others[0] if len(others) == 1 and others[0] in UNLABELLED_VALUES and values != {"-1", "1"} else None


def _get_spelling_key(name: str) -> str:
    key = normalize_integer(normalize_keyword(name))
    return name if len(name) == 1 and not key.isdecimal() else key
