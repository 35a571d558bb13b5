"""A fresh Python process that does what it is sent, and never outlives its parent.

A fork would lose the threads of OpenMP and PyTorch, and share a simulator's own process.
multiprocessing's spawn would run the user's script again, unless that guards against it.
"""

import contextlib
import functools
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection
from typing import IO, Any, NoReturn

import cloudpickle
import numpy as np

from planrl.errors import PlanrlError
from planrl.parallel.parcel import CannotSend, unpack
from planrl.parallel.world import WorkerTraceback

CAN_START = os.name == "posix"

_LOOK_SECONDS = 0.2

# How long a worker that has ended may take to have its last lines shown.
_OUTPUT_SECONDS = 1.0

# The garbage collector would spend 0.3 s on the imported modules, at the start and at the exit.
_MAIN = """
import gc, sys
sys.path[:] = sys.argv[4:]
gc.disable()
from {} import serve
gc.freeze()
gc.enable()
serve()
"""


class WorkerProcess:
    """The parent's side of one worker.

    Args:
        rank: From 1. It decides the worker's streams of `random` and `numpy.random`.
        descriptors: Those of the open files and sockets that it inherits.

    Raises:
        CannotSend: The system has no room for another process.
    """

    def __init__(self, rank: int, descriptors: Iterable[int]) -> None:
        self.rank = rank
        try:
            self.connection, theirs = multiprocessing.Pipe()
            with theirs:
                arguments = map(str, [rank, os.getpid(), theirs.fileno(), *sys.path])
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _MAIN.format(__name__), *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=[theirs.fileno(), *descriptors],
                    process_group=0,  # Ctrl-C goes to the parent alone, which pauses the work.
                )
        except OSError as error:
            raise CannotSend(f"cannot start a process: {error.strerror}") from None
        self._relays = [
            threading.Thread(target=_relay, args=(getattr(self._process, name), name), daemon=True)
            for name in ("stdout", "stderr")
        ]
        for relay in self._relays:
            relay.start()

    def send(self, contents: bytes) -> None:
        """Send a parcel's contents, whose first object the worker calls with the others.

        That call prepares the work, and returns a function that does it, given the worker's
        end of the connection and its rank.
        """
        with contextlib.suppress(OSError):  # `wait_until_ready` reports the worker's death
            self.connection.send((sys.argv, contents))

    def wait_until_ready(self) -> None:
        """Wait for the worker to prepare what it was sent.

        Raises:
            CannotSend: It has failed to.
        """
        try:
            failure = self.connection.recv()
        except (EOFError, OSError):
            failure = f"its process {self._ending(self._process.wait())}"
        if failure:
            raise CannotSend(failure)

    def death(self, what: str) -> PlanrlError | None:
        """Describe the end of the worker, which does `what`, if it has ended."""
        if (code := self._process.poll()) is None:
            return None
        return PlanrlError(
            f"the process of {what} {self._ending(code)}; its environment may have crashed, or "
            "run out of memory"
        )

    def terminate(self) -> None:
        """Ask the worker to stop."""
        self._process.terminate()

    def join(self, deadline: float) -> None:
        """Wait for the worker until then by `time.monotonic`, and end it and all it has started."""
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(max(0.0, deadline - time.monotonic()))
        finally:
            self._process.kill()
            self._process.wait()
            _end_group(self._process.pid)
        for relay in self._relays:
            relay.join(_OUTPUT_SECONDS)

    @staticmethod
    def _ending(code: int) -> str:
        return (
            f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
        )


def join_all(workers: Sequence[WorkerProcess], seconds: float) -> None:
    """Give the workers that long to end. None is left, even if Ctrl-C cuts the wait short."""
    deadline = time.monotonic() + seconds
    try:
        for worker in workers:
            worker.join(deadline)
    finally:
        for worker in workers:
            worker.join(0.0)


def warn_of_one_process(reason: CannotSend) -> None:
    """Say that work stays in this process, and why."""
    warnings.warn(
        f"the work stays in one process, since it cannot be sent to another: {reason}",
        RuntimeWarning,
        stacklevel=1,
    )


def global_random_states() -> Any:
    """Return the states of `random` and `numpy.random`."""
    return random.getstate(), np.random.get_state()  # noqa: NPY002 (environments do use it)


def set_global_random_states(states: Any) -> None:
    """Undo `global_random_states`."""
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002


def pack_error(error: BaseException, rank: int) -> bytes:
    """Pickle an exception with its traceback, or a description of one that does not pickle."""
    frames = [(*frame,) for frame in traceback.extract_tb(error.__traceback__)]
    try:
        pickle.loads(packed := bytes(cloudpickle.dumps((error, rank, frames))))
    except Exception:
        stand_in = RuntimeError(f"{type(error).__name__}: {error}")
        return pickle.dumps((stand_in, rank, frames))
    return packed


def raise_packed(packed: bytes | bytearray) -> NoReturn:
    """Raise what `pack_error` packed in one of our own workers."""
    error, rank, frames = pickle.loads(packed)
    raise error from WorkerTraceback(rank, traceback.StackSummary.from_list(frames))


def serve() -> None:
    """Be the worker: do the work of one parcel after another, until the parent hangs up."""
    rank, parent, descriptor = map(int, sys.argv[1:4])
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The parent may ignore it.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(encoding="utf-8", line_buffering=True)  # type: ignore[union-attr]
    # A module that registers an environment finds the parent's registration there already.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    connection = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            sys.argv, contents = connection.recv()
            _prepare(contents, rank, connection)()


def _prepare(contents: bytes, rank: int, connection: Connection) -> Callable[[], object]:
    try:
        prepare, *arguments = unpack(contents)
        work = prepare(*arguments)
    except (Exception, SystemExit) as error:
        connection.send(f"{type(error).__name__}: {error}")
        return lambda: None
    # Each process gets streams of its own, which the parent's seeds still fix.
    random.seed(f"{random.random()} {rank}")
    np.random.seed([np.random.randint(2**31), rank])  # noqa: NPY002
    connection.send(None)
    return functools.partial(work, connection, rank)


def _relay(pipe: IO[bytes], name: str) -> None:
    """Show a worker's output where the parent's goes at present, such as in a notebook's cell."""
    with pipe:
        for line in pipe:
            with contextlib.suppress(OSError, ValueError):
                print(line.decode(errors="replace"), end="", file=getattr(sys, name), flush=True)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_LOOK_SECONDS)
    _end_group(os.getpid())
    os.kill(os.getpid(), signal.SIGKILL)


def _end_group(worker: int) -> None:
    """End whatever a worker's environment has started, such as a simulator's own process."""
    with contextlib.suppress(PermissionError, ProcessLookupError):
        os.killpg(worker, signal.SIGTERM)
