"""Tells the user of what the input declares and planning cannot use."""

import contextlib
import contextvars
import warnings
from collections.abc import Iterator

_IS_SILENT = contextvars.ContextVar("is_silent", default=False)


class PlanningWarning(UserWarning):
    """The plan is valid, but part of the input went unused, or ruled an action out."""


def notify(message: str) -> None:
    if not _IS_SILENT.get():
        warnings.warn(message, PlanningWarning, stacklevel=2)


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Give no warnings in this thread, as when a problem is ground for a second time."""
    token = _IS_SILENT.set(True)
    try:
        yield
    finally:
        _IS_SILENT.reset(token)
