"""Lets threads take turns with an agent or an environment.

Kernels release the GIL and check no bounds, so two threads in one agent could crash the process.
A `threading.RLock` would prevent that, but a busy thread can keep one from the others for ever, and
two agents whose environments ask each other for moves would deadlock.
"""

import contextlib
import functools
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from threading import get_ident
from typing import Any, TypeVar, cast

from planrl.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])
Result = TypeVar("Result")

# An object that tells it from all others, the thread, and what it is for.
Claim = tuple[object, int, object]

# A waiting thread looks this often for a circle of threads that wait for one another.
_LOOK_SECONDS = 0.05
LONGEST_STALL_SECONDS = 60.0

_registry_lock = threading.RLock()
_waiting: dict[int, tuple["FairLock", queue.SimpleQueue[None]]] = {}
_by_identity: weakref.WeakValueDictionary[int, "FairLock"] = weakref.WeakValueDictionary()


class FairLock:
    """A fair lock that its holder can enter again, though not for a purpose it is already at.

    The thread of the first claim holds it. Taking and leaving are each one operation on a list, so
    Ctrl-C cannot leave it locked. `refusal` is the message for a purpose that interrupts itself.
    """

    def __init__(self, refusal: str) -> None:
        self.claims: list[Claim] = []
        self.reentered = False
        self.last_user: object = None
        self.progress: Callable[[], int] | None = None
        """If set, the holder raises this count for as long as it is worth waiting for."""
        self._refusal = refusal

    @contextlib.contextmanager
    def held(self, purpose: object = None) -> Iterator[None]:
        """Hold the lock. With no `purpose`, the holder may do so any number of times over."""
        claim = object(), get_ident(), purpose
        try:
            self.claims.append(claim)
            if self.claims[0] is not claim:
                self.wait(claim)
            yield
        finally:
            self.claims.remove(claim)
            if self.claims:
                self.wake_next()

    def call(self, purpose: object, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call `function` while holding the lock: `held` at a fifth of the cost."""
        claims, claim = self.claims, (object(), get_ident(), purpose)
        try:
            claims.append(claim)
            if claims[0] is not claim:
                self.wait(claim)
            return function(*arguments)
        finally:
            claims.remove(claim)
            if claims:
                self.wake_next()

    def purposes(self) -> list[object]:
        """Return what the calling thread is in the middle of, outermost first."""
        return [purpose for _, thread, purpose in self.claims[:] if thread == get_ident()]

    def wait(self, claim: Claim) -> None:
        """Return when a claim that is not the first may go ahead."""
        _, thread, purpose = claim
        if self.claims[0][1] != thread:
            self._sleep(thread)
        if self.claims[0] is claim:
            return
        self.reentered = True
        inside = thread, self.claims[0][1]
        for other in self.claims[:]:
            if purpose and other is not claim and other[1] in inside and other[2] == purpose:
                raise InputError(self._refusal.format(getattr(purpose, "__name__", purpose)))

    def wake_next(self) -> None:
        """Wake the thread that is next."""
        for _, thread, _ in self.claims[:1]:
            if sleeper := _waiting.get(thread):
                sleeper[1].put(None)

    def _sleep(self, thread: int) -> None:
        wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        interrupted = _waiting.get(thread)  # a signal handler may run during a wait
        count, since = None, time.monotonic()
        try:
            _waiting[thread] = self, wakeups
            while not self._leads_to(thread):
                with contextlib.suppress(queue.Empty):
                    wakeups.get(timeout=_LOOK_SECONDS)
                progress = self.progress
                latest = progress() if progress else None
                if latest is None or latest != count:
                    count, since = latest, time.monotonic()
                elif time.monotonic() - since > LONGEST_STALL_SECONDS:
                    raise InputError(
                        "the agent is learning in another thread, and has taken no step for "
                        f"{LONGEST_STALL_SECONDS:g} s; is its environment waiting for this one?"
                    )
        finally:
            _waiting.pop(thread, None)
            if interrupted:
                _waiting[thread] = interrupted

    def _leads_to(self, thread: int) -> bool:
        """Tell whether `thread` holds the lock, or the holder waits for it, directly or not.

        Such a holder stands still in a call to the user's code, so going ahead is like re-entering.
        """
        with _registry_lock:
            lock, seen = self, set()
            while (first := lock.claims[:1]) and (holder := first[0][1]) not in seen:
                if holder == thread:
                    del _waiting[thread]  # so that the others in the circle go on waiting
                    return True
                seen.add(holder)
                lock = _waiting.get(holder, (lock,))[0]
            return False


def locked(method: Method) -> Method:
    """Make a method hold the `fair_lock` of its object."""

    @functools.wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        bound = functools.partial(method, **kwargs) if kwargs else method
        return self.fair_lock.call(method, bound, self, *args)

    return cast(Method, guarded)


def lock_of(thing: object, refusal: str) -> FairLock:
    """Return the one lock of an object that is not ours. Keep the object for as long as it."""
    with _registry_lock:
        return _by_identity.setdefault(id(thing), FairLock(refusal))
