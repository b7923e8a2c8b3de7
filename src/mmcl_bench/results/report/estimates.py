"""Means over seeds, with their uncertainty."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from scipy.special import stdtrit  # the quantile of Student's t; scipy.stats takes far longer to import


@dataclass(frozen=True)
class Estimate:
    n: int
    mean: float | None = None
    standard_error: float | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The two-sided 95% t-interval of the mean."""
        if self.mean is None or self.standard_error is None:
            return None
        margin = float(stdtrit(self.n - 1, 0.975)) * self.standard_error
        return self.mean - margin, self.mean + margin


def estimate(values: Iterable[float | None]) -> Estimate:
    """A None is left out, of n too."""
    known = [value for value in values if value is not None]
    n = len(known)
    if n == 0:
        return Estimate(0)
    mean = math.fsum(known) / n
    if n == 1:
        return Estimate(1, mean)
    return Estimate(n, mean, math.sqrt(math.fsum((value - mean) ** 2 for value in known) / (n - 1) / n))


def paired_difference(by_seed: Mapping[int, float | None], reference: Mapping[int, float | None]) -> Estimate:
    """`by_seed` minus `reference`, on the seeds where both have a value."""
    pairs = ((value, reference.get(seed)) for seed, value in by_seed.items())
    return estimate(ours - theirs for ours, theirs in pairs if ours is not None and theirs is not None)
