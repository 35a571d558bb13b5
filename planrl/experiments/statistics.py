"""Summaries of repeated runs."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Z = 1.959964  # the 97.5% point of the normal distribution

# Student's t for 95%, by degrees of freedom, where the expansion below is not accurate.
_T_QUANTILES = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


def t_quantile(degrees: int) -> float:
    """Return the 97.5% point of Student's t, to 3 decimals (Abramowitz and Stegun 26.7.5)."""
    terms = (_Z, 2.372271, 2.822499, 2.555850, 1.589534)
    return _T_QUANTILES.get(degrees) or sum(term / degrees**i for i, term in enumerate(terms))


def mean_and_margin(samples: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the mean of each column, and the half-width of its 95% confidence interval.

    NaN is a missing value. The margin is NaN for fewer than two samples.
    """
    table = np.asarray(samples, np.float64)
    counts = np.isfinite(table).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(table, axis=0) / counts
        variance = np.nansum((table - mean) ** 2, axis=0) / (counts - 1)
        quantiles = [t_quantile(count - 1) if count > 1 else math.nan for count in counts.tolist()]
        return mean, np.sqrt(variance / counts) * quantiles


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
