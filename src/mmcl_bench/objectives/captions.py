"""Corpus-level caption metrics, as the COCO evaluation defines them, on words without punctuation."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from math import exp, hypot, log
from operator import or_
from statistics import fmean, geometric_mean

from mmcl_bench.data.words import split_words

CAPTION_METRICS = ("bleu_4", "cider")
_ORDERS = (1, 2, 3, 4)
_CIDER_SIGMA, _CIDER_SCALE = 6.0, 10.0

Words = list[str]
NGram = tuple[str, ...]


def compute_caption_scores(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Return BLEU-4, from 0 to 1, and CIDEr-D, from 0 to 10. `references` has each prediction's true captions."""
    samples = [
        (split_words(prediction), [split_words(text) for text in texts])
        for prediction, texts in zip(predictions, references, strict=True)
    ]
    return dict(zip(CAPTION_METRICS, (_compute_bleu(samples), _compute_cider(samples)), strict=True))


def _count_ngrams(words: Words, order: int) -> Counter[NGram]:
    return Counter(tuple(words[start : start + order]) for start in range(len(words) - order + 1))


def _merge_ngrams(references: list[Words], order: int) -> Counter[NGram]:
    """Return each n-gram's highest count in any one reference."""
    return reduce(or_, (_count_ngrams(words, order) for words in references))


def _compute_bleu(samples: list[tuple[Words, list[Words]]]) -> float:
    """Papineni et al. (2002), without smoothing. The brevity penalty uses the closest reference length."""
    precisions = []
    for order in _ORDERS:
        counts = [(_count_ngrams(words, order), _merge_ngrams(references, order)) for words, references in samples]
        if not (match_count := sum((predicted & expected).total() for predicted, expected in counts)):
            return 0.0
        precisions.append(match_count / sum(predicted.total() for predicted, _ in counts))
    predicted_length = sum(len(words) for words, _ in samples)
    reference_length = sum(
        min((abs(len(reference) - len(words)), len(reference)) for reference in references)[1]
        for words, references in samples
    )
    return geometric_mean(precisions) * exp(min(1 - reference_length / predicted_length, 0))


def _compute_cider(samples: list[tuple[Words, list[Words]]]) -> float:
    """Vedantam et al. (2015), with document frequencies from these references."""
    frequencies = Counter(
        ngram for _, references in samples for order in _ORDERS for ngram in _merge_ngrams(references, order)
    )

    def compute_tf_idf(words: Words, order: int) -> dict[NGram, float]:
        counts = _count_ngrams(words, order)
        return {ngram: count * log(len(samples) / max(frequencies[ngram], 1)) for ngram, count in counts.items()}

    def compute_similarity(words: Words, reference: Words, order: int) -> float:
        predicted, expected = compute_tf_idf(words, order), compute_tf_idf(reference, order)
        product = sum(min(predicted.get(ngram, 0), weight) * weight for ngram, weight in expected.items())
        length_penalty = exp(-((len(words) - len(reference)) ** 2) / (2 * _CIDER_SIGMA**2))
        return product and length_penalty * product / (hypot(*predicted.values()) * hypot(*expected.values()))

    return _CIDER_SCALE * fmean(
        fmean(compute_similarity(words, reference, order) for reference in references for order in _ORDERS)
        for words, references in samples
    )
