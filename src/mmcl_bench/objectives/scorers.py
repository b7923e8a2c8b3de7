"""The named scorers of generated answers. Each gives a score from 0 to 1."""

import operator
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction

from mmcl_bench.data.words import split_words
from mmcl_bench.objectives import vqa
from mmcl_bench.scenarios.answer_kinds import extract_option_letter

_ANLS_THRESHOLD = _IOU_THRESHOLD = 0.5
_NUMBER = re.compile(r"[+-]?(?:\d+/0*[1-9]\d*|(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[+-]?\d{1,3})?)")
_MAX_NUMBER_LENGTH = 1000  # below Python's limit on converting a string to an integer
_COORDINATE = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*|\.\d+)")
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)

Box = list[float]  # left, top, right, bottom


def score_answer(scorer: str, prediction: str, references: Sequence[str]) -> float:
    """Return the score of `prediction` under the named scorer. An empty prediction scores 0.

    `vqa` counts the references that agree; every other scorer takes the best reference.
    """
    if not prediction.strip():
        return 0.0
    if scorer == "vqa":
        return vqa.compute_soft_accuracy([_normalize_vqa(prediction) == _normalize_vqa(text) for text in references])
    return max((float(_COMPARISONS[scorer](prediction, text)) for text in references), default=0.0)


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold()).strip()


def _normalize_exact(text: str) -> str:
    return re.sub(r"(?<=\S)\s*[.。]$", "", _fold_case(text))


def _normalize_vqa(text: str) -> str:
    return vqa.normalise(_fold_case(text)) or _normalize_exact(text)


def _compare_exact(prediction: str, reference: str) -> float:
    return _normalize_exact(prediction) == _normalize_exact(reference)


def _compare_parsed[T](
    parse: Callable[[str], T | None], compare: Callable[[T, T], float]
) -> Callable[[str, str], float]:
    """Return a comparison of parsed texts. A reference that `parse` maps to None is compared exactly."""

    def compare_texts(prediction: str, reference: str) -> float:
        if (expected := parse(reference)) is None:
            return _compare_exact(prediction, reference)
        return 0.0 if (predicted := parse(prediction)) is None else compare(predicted, expected)

    return compare_texts


def _parse_number(text: str) -> Fraction | None:
    text = _normalize_exact(text).replace("\N{MINUS SIGN}", "-")
    return Fraction(text.replace(",", "")) if len(text) <= _MAX_NUMBER_LENGTH and _NUMBER.fullmatch(text) else None


def _parse_squad_tokens(text: str) -> list[str] | None:
    """Normalize as SQuAD's evaluation does (Rajpurkar et al., 2016): no ASCII punctuation and no articles."""
    return re.sub(r"\b(?:a|an|the)\b", " ", _fold_case(text).translate(_WITHOUT_PUNCTUATION)).split() or None


def _parse_box(text: str) -> Box | None:
    coordinates = [float(number) for number in _COORDINATE.findall(text)]
    return coordinates if len(coordinates) == 4 else None


def _compute_token_f1(predicted: list[str], expected: list[str]) -> float:
    return 2 * (Counter(predicted) & Counter(expected)).total() / (len(predicted) + len(expected))


def _compute_rouge_l(predicted: list[str], expected: list[str]) -> float:
    """Return the F1 of the longest common subsequence (Lin, 2004)."""
    # If a substitution costs a deletion plus an insertion, the distance counts the tokens outside that subsequence.
    return 1 - _compute_edit_distance(predicted, expected, substitution_cost=2) / (len(predicted) + len(expected))


def _compute_anls(predicted: str, expected: str) -> float:
    """Return the normalized Levenshtein similarity, or 0 from the threshold distance on (Biten et al., 2019)."""
    distance = _compute_edit_distance(predicted, expected, substitution_cost=1) / max(len(predicted), len(expected))
    return 1 - distance if distance < _ANLS_THRESHOLD else 0.0


def _compute_edit_distance(first: Sequence[Hashable], second: Sequence[Hashable], substitution_cost: int) -> int:
    previous = list(range(len(second) + 1))
    for row, item in enumerate(first, start=1):
        current = [row]
        for column, other in enumerate(second):
            substituted = previous[column] + (0 if item == other else substitution_cost)
            current.append(min(substituted, previous[column + 1] + 1, current[column] + 1))
        previous = current
    return previous[-1]


def _compare_boxes(predicted: Box, expected: Box) -> float:
    intersection = _compute_area([*map(max, predicted[:2], expected[:2]), *map(min, predicted[2:], expected[2:])])
    return intersection > _IOU_THRESHOLD * (_compute_area(predicted) + _compute_area(expected) - intersection)


def _compute_area(box: Box) -> float:
    left, top, right, bottom = box
    return max(right - left, 0) * max(bottom - top, 0)


_COMPARISONS = {
    "exact": _compare_exact,
    "choice": _compare_parsed(extract_option_letter, operator.eq),
    "number": _compare_parsed(_parse_number, operator.eq),
    "rouge_l": _compare_parsed(lambda text: split_words(text) or None, _compute_rouge_l),
    "token_f1": _compare_parsed(_parse_squad_tokens, _compute_token_f1),
    "anls": _compare_parsed(lambda text: " ".join(_fold_case(text).split()) or None, _compute_anls),
    "iou": _compare_parsed(_parse_box, _compare_boxes),
}
