"""Forks workers that behave like processes of their own, and that never outlive their parent."""

import contextlib
import functools
import gc
import io
import itertools
import os
import pickle
import random
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from planrl.errors import PlanrlError
from planrl.parallel.world import WorkerTraceback

_LOOK_SECONDS = 0.2

# How long a worker that was told to stop may take to end its step and write out its files.
_GRACE_SECONDS = 1.0

_BUFFERED_FILES = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}


class ForkedProcesses:
    """The children of this process, with ranks from 1."""

    def __init__(self) -> None:
        self._running: dict[int, int] = {}  # the process id, by rank

    @functools.cached_property
    def _files(self) -> list[Any]:
        return _open_files()

    def start(self, ranks: Iterable[int], work: Callable[[int], None]) -> None:
        """Fork a process for each rank, which calls `work(rank)` and exits."""
        # Whatever is still in a buffer would be written once by each process.
        files, parent, state = self._files, os.getpid(), random.getstate()
        _flush(files)
        for rank in ranks:
            if process := os.fork():
                self._running[rank] = process
            else:
                _live(rank, work, parent, files, state)

    def ended(self) -> dict[int, int]:
        """Return, by rank, the exit codes of those that have ended since the last call."""
        codes = {}
        for rank, process in list(self._running.items()):
            try:
                found, status = os.waitpid(process, os.WNOHANG)
            except ChildProcessError:  # a program that ignores SIGCHLD is told no status
                found, status = process, 0
            if found:
                codes[rank] = os.waitstatus_to_exitcode(status)
                del self._running[rank]
                _end_group(process)
        return codes

    def terminate(self) -> None:
        """Ask them all to stop."""
        for process in self._running.values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGTERM)

    def join(self, seconds: float = _GRACE_SECONDS) -> None:
        """Wait that long for them to end, and kill the rest."""
        deadline = time.perf_counter() + seconds
        try:
            while self._running and time.perf_counter() < deadline:
                time.sleep(0.001)
                self.ended()
        finally:
            for process in self._running.values():
                with contextlib.suppress(ChildProcessError, ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
                    os.waitpid(process, 0)
                _end_group(process)


def pack_error(error: BaseException, rank: int) -> bytes:
    """Pickle an exception with its traceback, or a description of one that does not pickle."""
    frames = [(*frame,) for frame in traceback.extract_tb(error.__traceback__)]
    try:
        pickle.loads(packed := pickle.dumps((error, rank, frames)))
    except Exception:
        stand_in = RuntimeError(f"{type(error).__name__}: {error}")
        return pickle.dumps((stand_in, rank, frames))
    return packed


def raise_packed(packed: bytes | bytearray) -> NoReturn:
    """Raise what `pack_error` packed in one of our own workers."""
    error, rank, frames = pickle.loads(packed)
    raise error from WorkerTraceback(rank, traceback.StackSummary.from_list(frames))


def death_of(rank: int, code: int) -> PlanrlError:
    """Describe a worker that ended without a word."""
    how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
    return PlanrlError(
        f"the process of agent {rank} {how}; its environment may have crashed, or run out of memory"
    )


def _live(
    rank: int, work: Callable[[int], None], parent: int, files: list[Any], random_state: Any
) -> NoReturn:
    status = 1
    try:
        os.setpgrp()  # the terminal's Ctrl-C goes to the parent alone, which pauses the group
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        gc.freeze()  # the parent's objects are the parent's to finalise
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
        _part_streams(rank, random_state)
        work(rank)
        status = 0
    finally:
        try:
            _flush([*files, *_open_files()])
        finally:
            os._exit(status)


def _part_streams(rank: int, random_state: Any) -> None:
    """Give the global generators streams of their own, which the parent's seeds still fix."""
    random.setstate(random_state)
    random.seed(f"{random.random()} {rank}")
    np.random.seed([np.random.randint(2**31), rank])  # noqa: NPY002 (environments do use it)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_LOOK_SECONDS)
    _end_group(os.getpid())
    os._exit(1)


def _end_group(worker: int) -> None:
    """End whatever a worker's environment has started, such as a simulator's own process."""
    with contextlib.suppress(PermissionError, ProcessLookupError):
        os.killpg(worker, signal.SIGTERM)


def _open_files() -> list[Any]:
    objects = gc.get_objects()
    # This takes half as long as a comprehension, over some hundreds of thousands.
    found = itertools.compress(objects, map(_BUFFERED_FILES.__contains__, map(type, objects)))
    return [*found, sys.stdout, sys.stderr]


def _flush(files: list[Any]) -> None:
    for file in files:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if file.writable():
                file.flush()
