"""Scoring a generated answer, by the rules of the VQA benchmark (Antol et al., 2015)."""

import re
from collections.abc import Sequence
from functools import lru_cache

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBERS = {word: str(value) for value, word in enumerate(_NUMBER_WORDS)} | {"none": "0"}
_ARTICLES = ("a", "an", "the")
# Each is restored when one of its apostrophes is missing.
_CONTRACTIONS = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
    he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've mustn't must've needn't not've
    o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd somebody'd've somebody'll
    somebody's someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd
    there'd've there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll
    what're what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't
    would've wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've
"""
_SPELLINGS = _NUMBERS | {
    word[:k] + word[k + 1 :]: word for word in _CONTRACTIONS.split() for k, letter in enumerate(word) if letter == "'"
}


@lru_cache(2**16)
def normalise(answer: str) -> str:
    text = " ".join(answer.split())
    has_grouped_number = re.search(r"\d,\d", text)
    marks = {
        ord(mark): "" if has_grouped_number or f"{mark} " in text or f" {mark}" in text else " "
        for mark in _PUNCTUATION
    }
    words = re.sub(r"\.(?!\d)", "", text.translate(marks)).lower().split()
    return " ".join(_SPELLINGS.get(word, word) for word in words if word not in _ARTICLES)


def compute_soft_accuracy(matches: Sequence[bool]) -> float:
    """Return min(1, matches / 3), averaged over leaving each reference out. `matches` has a flag for each reference."""
    if len(matches) < 4:  # too few for three others to agree, so any match counts
        return float(any(matches))
    return sum(min(1, (sum(matches) - left_out) / 3) for left_out in matches) / len(matches)
