"""What a user sees of a run while it lasts: calls to their function, and a progress bar."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from planrl.arguments import check_int
from planrl.errors import InputError

Callback = Callable[[Any], object]


def checked_period(callback: Callback | None, every: int) -> int:
    """Return the steps between two calls of `callback`."""
    if not (callback is None or callable(callback)):
        raise InputError(f"callback must be a function of the agent, found {callback!r}")
    return check_int("every", every, least=1)


def says_stop(answer: object) -> bool:
    """Only False stops a run, so that a callback which just logs need return nothing."""
    return answer is False or answer is np.False_


@contextlib.contextmanager
def showing_progress(
    wanted: bool, description: str = "Learning", transient: bool = False
) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of a run that is done, and draws it if `wanted`."""
    if not wanted:
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=transient, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=1.0)
        drawn_at = 0.0

        def show(share: float) -> None:
            nonlocal drawn_at
            bar.update(task, completed=share)
            if bar.get_time() > drawn_at + 0.1:
                drawn_at = bar.get_time()
                bar.refresh()

        yield show
