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


def lead(hits: float, other_hits: float, count: int) -> Estimate:
    """One share less another, with Newcombe's interval. It ignores that both are of the same images, so it errs wide.

    >>> [round(number, 3) for number in lead(9, 3, 10)]
    [0.6, 0.171, 0.809]
    """
    (a, a_low, a_high), (b, b_low, b_high) = np.array([share(hits, count), share(other_hits, count)]).tolist()
    return Estimate(a - b, a - b - math.hypot(a - a_low, b_high - b), a - b + math.hypot(a_high - a, b - b_low))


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


def paired_lead(values: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """The same for the difference of two means."""
    return _resampled(np.mean, [np.subtract(values, baseline, dtype=float)])


def _resampled(statistic: Callable[..., np.ndarray], samples: Sequence[Any], resamples: int = 9999) -> Estimate:
    arrays = [np.asarray(sample, float) for sample in samples]
    value, count = float(statistic(*arrays, axis=-1)), len(arrays[0])
    if count < 2:
        return Estimate(value)
    options = {"n_resamples": resamples, "batch": max(1, _NUMBERS_AT_ONCE // count), "rng": np.random.default_rng(0)}
    low, high = bootstrap(arrays, statistic, paired=True, method="percentile", **options).confidence_interval
    return Estimate(value, float(low), float(high))
