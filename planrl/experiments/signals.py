"""Requests to stop: Ctrl-C, a scheduler's SIGTERM and a closed terminal's SIGHUP all act alike."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

_DEFAULTS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
    getattr(signal, "SIGHUP", signal.SIGTERM): signal.SIG_DFL,
}


class StopRequest:
    """A signal handler that raises KeyboardInterrupt, or while `deferred` only takes note.

    A second Ctrl-C raises at once. Other signals come several times over, from a scheduler, a
    launcher and a parent process, so a repeat must not cut the saving short.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self.deferred = False

    def __call__(self, number: int, frame: object) -> None:
        raises = number == signal.SIGINT if self.signal else not self.deferred
        self.signal = self.signal or number
        if raises:
            raise KeyboardInterrupt


@contextlib.contextmanager
def stop_signals(deferred: bool = False) -> Iterator[StopRequest]:
    """Handle those of the signals that the program neither handles nor ignores itself."""
    if threading.current_thread() is not threading.main_thread():
        yield StopRequest()
        return
    handlers = {number: signal.getsignal(number) for number in _DEFAULTS}
    request = next((h for h in handlers.values() if isinstance(h, StopRequest)), StopRequest())
    taken = [number for number, handler in handlers.items() if handler is _DEFAULTS[number]]
    was_deferred, request.deferred = request.deferred, deferred
    try:
        for number in taken:
            signal.signal(number, request)
        yield request
    finally:
        request.deferred = was_deferred
        for number in taken:
            if signal.getsignal(number) is request:
                signal.signal(number, _DEFAULTS[number])


def _restore_defaults() -> None:
    """A simulator's forked worker must still die when its parent terminates it."""
    for number, default in _DEFAULTS.items():
        if isinstance(signal.getsignal(number), StopRequest):
            signal.signal(number, default)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restore_defaults)
