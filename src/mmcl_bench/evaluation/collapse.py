"""Detection of a model whose answers no longer depend on its inputs.

Scores cannot show this: forgetting and hard data both give chance-level cells, but their answers still vary.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

_MAX_VARIATION_RATIO = 0.05
# A predictor that guesses between two balanced classes gives one answer on such a set less than 1% of the time.
_MIN_VARYING_TARGETS = 4


class Variation(NamedTuple):
    """How many of a task's evaluation rows differ from the most frequent value."""

    predictions: int = 0
    targets: int = 0


def measure_variation(predictions: Sequence[Hashable], targets: Sequence[Hashable]) -> Variation:
    return Variation(*(len(values) - max(Counter(values).values()) for values in (predictions, targets)))


def is_collapsed(variations: Sequence[Variation]) -> bool:
    """Return whether predictions are nearly constant on the last trained task, and on all trained tasks together.

    The first condition excludes a model that only forgets, and the second one that only fails to learn a new task.
    """
    total = Variation(*map(sum, zip(*variations, strict=True)))
    return total.targets >= _MIN_VARYING_TARGETS and all(
        variation.targets and variation.predictions <= _MAX_VARIATION_RATIO * variation.targets
        for variation in (variations[-1], total)
    )
