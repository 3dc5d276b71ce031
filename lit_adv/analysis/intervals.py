"""Confidence intervals for comparing attacks."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import bootstrap


def paired_ratio(
    values: Sequence[float], baseline: Sequence[float], statistic: Callable[..., np.ndarray] = np.median
) -> tuple[float, float, float]:
    """`statistic` of `values` over that of `baseline`, then its 95% interval.

    The two give the same images in the same order. Resampling them together takes out how hard each image is.

    >>> paired_ratio([1, 10, 100], [2, 20, 200])
    (0.5, 0.5, 0.5)
    """

    def ratio(a: np.ndarray, b: np.ndarray, axis: int = -1) -> np.ndarray:
        return statistic(a, axis=axis) / statistic(b, axis=axis)

    pair = np.asarray(values), np.asarray(baseline)
    low, high = bootstrap(
        pair, ratio, paired=True, method="percentile", rng=np.random.default_rng(0)
    ).confidence_interval
    return float(ratio(*pair)), float(low), float(high)
