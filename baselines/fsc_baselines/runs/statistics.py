"""The interquartile mean over runs, with a bootstrap interval (Agarwal et al., 2021)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Estimate(NamedTuple):
    """Each has the shape of one run's score."""

    iqm: np.ndarray
    low: np.ndarray
    high: np.ndarray


def interquartile_mean(scores: ArrayLike, resamples: int = 2000) -> Estimate:
    """Over the first axis, with the 95% percentile interval. One run gives no interval: NaN."""
    runs = np.asarray(scores, np.float64)
    iqm = np.asarray(stats.trim_mean(runs, 0.25))
    if len(runs) < 2:
        return Estimate(iqm, iqm * np.nan, iqm * np.nan)
    interval = stats.bootstrap(
        (runs,),
        lambda sample, axis: stats.trim_mean(sample, 0.25, axis=axis),
        n_resamples=resamples,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(iqm, np.asarray(interval.low), np.asarray(interval.high))
