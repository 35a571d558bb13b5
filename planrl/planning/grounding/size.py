"""The limit on the size of a ground task, checked before the memory is taken."""

from planrl.errors import LimitError

MAX_PARTS = 5_000_000


class TooLarge(LimitError):
    """Whoever is grounding an action sets `place` as the error passes."""

    place = "the goal"

    def __str__(self) -> str:
        return (
            f"the ground task is too large at {self.place}: it would have at least "
            f"{self.args[0]:,} parts, and the limit is {MAX_PARTS:,}"
        )


def check_size(count: int) -> None:
    if count > MAX_PARTS:
        raise TooLarge(count)
