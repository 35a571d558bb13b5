"""Requests to stop: Ctrl-C, a scheduler's SIGTERM and a closed terminal's SIGHUP all act alike."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

GRACE_SECONDS = 8.0
"""How long work may take to pause after SIGTERM or SIGHUP. Docker waits for ten."""

_LOOK_SECONDS = 0.1

_DEFAULTS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
    getattr(signal, "SIGHUP", signal.SIGTERM): signal.SIG_DFL,
}


class Overdue(KeyboardInterrupt):
    """The work has not paused within the grace after a signal, as when a step is stuck."""


class StopRequest:
    """A signal handler that raises KeyboardInterrupt, or while `deferred` only takes note.

    A second Ctrl-C raises at once. Other signals come several times over, from a scheduler, a
    launcher and a parent process, so a repeat must not cut the saving short. They raise `Overdue`
    instead if they are still deferred after the grace.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self.deferred = False
        self._deadline = math.inf
        self._is_saving = False
        self._reminder: threading.Thread | None = None

    def __call__(self, number: int, frame: object) -> None:
        raises = number == signal.SIGINT if self.signal else not self.deferred
        self.signal = self.signal or number
        if raises:
            raise KeyboardInterrupt
        if self._is_overdue():
            self._deadline = time.monotonic() + GRACE_SECONDS
            raise Overdue
        if self.deferred and number != signal.SIGINT and not self._reminder:
            self._deadline = time.monotonic() + GRACE_SECONDS
            self._reminder = threading.Thread(target=self._remind, args=(number,), daemon=True)
            self._reminder.start()

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Surround the writing of results, which may take as long as it needs."""
        self._is_saving = True
        try:
            yield
        finally:
            self._deadline, self._is_saving = time.monotonic() + GRACE_SECONDS, False

    def defer(self, deferred: bool) -> None:
        """Begin or end the deferring of signals."""
        self.deferred = deferred
        if self._reminder and not deferred:
            self._reminder.join()
            self._reminder = None

    def _is_overdue(self) -> bool:
        waits = self.deferred and self._reminder is not None and not self._is_saving
        return waits and time.monotonic() > self._deadline

    def _remind(self, number: int) -> None:
        """Only another signal wakes the main thread from a step that is stuck in a system call."""
        while self.deferred:
            if self._is_overdue():
                os.kill(os.getpid(), number)
            time.sleep(_LOOK_SECONDS)


@contextlib.contextmanager
def stop_signals(deferred: bool = False) -> Iterator[StopRequest]:
    """Handle those of the signals that the program neither handles nor ignores itself."""
    if threading.current_thread() is not threading.main_thread():
        yield StopRequest()
        return
    handlers = {number: signal.getsignal(number) for number in _DEFAULTS}
    request = next((h for h in handlers.values() if isinstance(h, StopRequest)), StopRequest())
    taken = [number for number, handler in handlers.items() if handler is _DEFAULTS[number]]
    was_deferred = request.deferred
    request.defer(deferred)
    try:
        for number in taken:
            signal.signal(number, request)
        yield request
    finally:
        request.defer(was_deferred)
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
