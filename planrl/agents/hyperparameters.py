"""The settings of a temporal-difference learner, and the limit on its size."""

from dataclasses import dataclass

from planrl.arguments import check_float
from planrl.errors import InputError

# A weight comes with a visit count, a trace and places in two lists.
_BYTES_PER_WEIGHT = 40
MOST_WEIGHTS = 100_000_000


@dataclass(frozen=True)
class Hyperparameters:
    """Step size, exploration rate, discount, trace decay, and every weight's first value."""

    alpha: float
    epsilon: float
    gamma: float
    lambda_: float = 0.0
    initial_weight: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            bounds = () if name == "initial_weight" else (0.0, 1.0)
            vars(self)[name] = check_float(name.rstrip("_"), value, *bounds)


def check_room(weights: int, shape: str) -> None:
    """Refuse a table that cannot fit, before any of it is allocated."""
    if weights > MOST_WEIGHTS:
        raise InputError(
            f"a table of {shape} has {weights:,} weights and would take about "
            f"{weights * _BYTES_PER_WEIGHT // 10**9:,} GB; "
            f"the limit is {MOST_WEIGHTS:,} weights"
        )
