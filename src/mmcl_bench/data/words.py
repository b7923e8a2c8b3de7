"""Tokenization of text in any script into words and symbols."""

import unicodedata
from functools import cache
from typing import Any

# These scripts do not separate words by spaces, so each grapheme cluster is a token.
_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


@cache
def _compile_patterns() -> tuple[Any, Any]:
    import regex  # `re` has no Unicode properties, and its \w excludes combining marks

    unspaced = "".join(rf"\p{{{script}}}" for script in _UNSPACED_SCRIPTS)
    return regex.compile(r"\p{Default_Ignorable_Code_Point}"), regex.compile(rf"[^\W{unspaced}]+|(?=\S)\X")


def split_tokens(text: str) -> list[str]:
    """Return the words, punctuation marks, symbols and emoji of `text`, after NFKC normalization and case folding."""
    ignorable, token = _compile_patterns()
    if text.isascii():
        return token.findall(text.lower())
    folded = unicodedata.normalize("NFKC", ignorable.sub("", text)).casefold().translate(_STRAIGHT_QUOTES)
    return token.findall(unicodedata.normalize("NFKC", folded))


def split_words(text: str) -> list[str]:
    """Return the tokens of `text` that contain a letter or a digit."""
    return [token for token in split_tokens(text) if any(map(str.isalnum, token))]
