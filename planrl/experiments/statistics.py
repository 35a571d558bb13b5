"""Summaries of repeated runs."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Z = NormalDist().inv_cdf(0.975)


def mean_and_margin(samples: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the mean of each column, and the half-width of its 95% confidence interval.

    NaN is a missing value. The margin is NaN for fewer than two samples.
    """
    table = np.asarray(samples, np.float64)
    counts = np.isfinite(table).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(table, axis=0) / counts
        variance = np.nansum((table - mean) ** 2, axis=0) / (counts - 1)
        return mean, np.sqrt(variance / counts) * _t_quantiles(counts - 1)


def _t_quantiles(degrees: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the 97.5% points of Student's t, with NaN for no degrees of freedom."""
    if not np.any(degrees > 0):
        return np.full(degrees.shape, np.nan)
    from scipy.special import stdtrit  # A single run does not wait for this import.

    return np.asarray(stdtrit(degrees, 0.975))


def wilson_interval(hits: int, runs: int) -> tuple[float, float]:
    """Return the 95% confidence interval of a proportion (Wilson 1927)."""
    centre = hits + _Z**2 / 2
    margin = _Z * math.sqrt(hits * (runs - hits) / runs + _Z**2 / 4)
    return (centre - margin) / (runs + _Z**2), (centre + margin) / (runs + _Z**2)


def summarise(values: Sequence[float]) -> dict[str, object]:
    """Return the mean, the median, and the mean's 95% confidence interval (None for one value)."""
    (mean,), (margin,) = (part.tolist() for part in mean_and_margin([[value] for value in values]))
    interval = [mean - margin, mean + margin] if len(values) > 1 else None
    return {"mean": mean, "median": float(np.median(values)), "interval": interval}


def plain(values: ArrayLike) -> list[float | None]:
    """Return a row of numbers as JSON can hold it, with None for NaN."""
    return [value if math.isfinite(value) else None for value in np.asarray(values).tolist()]
