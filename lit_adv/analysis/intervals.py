"""95% confidence intervals."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import bootstrap, norm

_Z = float(norm.ppf(0.975))
_NUMBERS_AT_ONCE = 4_000_000


class Estimate(NamedTuple):
    """A single value has no interval, which is None."""

    value: float
    low: float | None = None
    high: float | None = None


def share(hits: float, count: int) -> Estimate:
    """With Wilson's interval. SciPy's takes whole `hits` only, and a control's are means over several doodles.

    >>> [round(number, 3) for number in share(8, 10)]
    [0.8, 0.49, 0.943]
    """
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return Estimate(hits / count, max(0, middle - reach), min(1, middle + reach))


def lead(hits: float, other_hits: float, count: int, correlation: float = 0) -> Estimate:
    """One share less another, with Newcombe's interval. For the same images, no `correlation` errs wide.

    >>> [round(number, 3) for number in lead(9, 3, 10)]
    [0.6, 0.171, 0.809]
    """
    (a, a_low, a_high), (b, b_low, b_high) = np.array([share(hits, count), share(other_hits, count)]).tolist()

    def reach(first: float, second: float) -> float:
        return math.sqrt(first**2 + second**2 - 2 * correlation * first * second)

    return Estimate(a - b, a - b - reach(a - a_low, b_high - b), a - b + reach(a_high - a, b - b_low))


def paired_lead(values: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """The same for outcomes on the same images. A bootstrap would give no width to runs that agree on all.

    >>> [round(number, 2) for number in paired_lead([1] * 10, [1] * 10)]
    [0.0, -0.28, 0.28]
    """
    count, hits, other_hits = len(values), sum(values), sum(baseline)
    excess = count * float(np.dot(np.asarray(values, float), baseline)) - hits * other_hits
    excess = max(excess - count / 2, 0) if excess > 0 else excess  # His continuity correction.
    spread = math.sqrt(hits * (count - hits) * other_hits * (count - other_hits))
    return lead(hits, other_hits, count, excess / spread if spread else 0)


def estimate(values: Sequence[float], statistic: Callable[..., np.ndarray]) -> Estimate:
    """`statistic` of `values`, with a percentile bootstrap interval."""
    return _resampled(statistic, [values], resamples=1999)


def paired_ratio(
    values: Sequence[float], baseline: Sequence[float], statistic: Callable[..., np.ndarray] = np.median
) -> Estimate:
    """`statistic` of `values` over that of `baseline`.

    The two give the same images in the same order. Resampling them together takes out how hard each image is.

    >>> tuple(paired_ratio([1, 10, 100], [2, 20, 200]))
    (0.5, 0.5, 0.5)
    """
    return _resampled(lambda a, b, axis: statistic(a, axis=axis) / statistic(b, axis=axis), [values, baseline])


def _resampled(statistic: Callable[..., np.ndarray], samples: Sequence[Any], resamples: int = 9999) -> Estimate:
    arrays = [np.asarray(sample, float) for sample in samples]
    value, count = float(statistic(*arrays, axis=-1)), len(arrays[0])
    if count < 2:
        return Estimate(value)
    options = {"n_resamples": resamples, "batch": max(1, _NUMBERS_AT_ONCE // count), "rng": np.random.default_rng(0)}
    low, high = bootstrap(arrays, statistic, paired=True, method="percentile", **options).confidence_interval
    return Estimate(value, float(low), float(high))
