"""Limits on the size of a ground task, checked before the memory is taken.

A part is one argument, precondition or effect of one ground operator.
"""

import contextlib
from collections.abc import Iterator

from planrl.errors import LimitError

MAX_PARTS = 20_000_000
# Lower, since parts that come from quantifiers, `or` and `when` are made one at a time.
MAX_EXPANDED_PARTS = 5_000_000
BYTES_PER_PART = 150


class TooLarge(LimitError):
    """`naming_place` sets `place` as the error passes."""

    place = "the goal"

    def __str__(self) -> str:
        count, limit = self.args
        size = f"{count:,}" if count < 10**18 else "10^18"
        return (
            f"the ground task is too large at {self.place}: it would have at least {size} parts "
            f"(arguments, conditions and effects), and the limit is {limit:,}"
        )


@contextlib.contextmanager
def naming_place(place: str) -> Iterator[None]:
    try:
        yield
    except TooLarge as error:
        error.place = place
        raise


def check_size(count: int, limit: int = MAX_PARTS) -> None:
    if count > limit:
        raise TooLarge(count, limit)


def check_expansion(count: int) -> None:
    check_size(count, MAX_EXPANDED_PARTS)
