"""Means in which the nth value weighs n, so that early clumsiness fades."""

from planrl.jit import kernel


@kernel(forceinline=True)
def recent_mean(mean: float, value: float, count: float, added: float) -> float:
    """Return the mean of `count` values, of which the last `added` have the mean `value`."""
    return mean + (value - mean) * 2.0 * added / (count + added)
