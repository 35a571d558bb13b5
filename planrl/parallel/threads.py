"""One thread for each agent. Kernels release the GIL, so compiled tasks use all the cores."""

import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent import futures

from planrl.parallel.endpoint import Endpoint, Message, Stopwatch
from planrl.parallel.transport import FINISHED, TakeTurn, Transport
from planrl.parallel.world import World

_PATIENCE_SECONDS = 0.02


class ThreadTransport(Transport):
    """Messages pass by reference, through one queue for each agent."""

    def __init__(self, agents: int) -> None:
        self.world = World()
        self.endpoints: list[_Endpoint] = []
        self.endpoints += [_Endpoint(rank, agents, self.endpoints) for rank in range(agents)]
        self._going = False

    def run(self, turns: Sequence[TakeTurn], should_pause: Callable[[], bool]) -> bool:
        self._going = True
        for endpoint in self.endpoints:
            endpoint.forget_breaks()
        start = threading.Barrier(len(turns))
        threads: list[futures.Future[bool]] = []
        try:
            for pair in zip(self.endpoints, turns, strict=True):
                threads.append(_in_background(functools.partial(self._work, *pair, start)))
            while futures.wait(threads, _PATIENCE_SECONDS).not_done:
                if should_pause() or any(t.done() and t.exception() for t in threads):
                    break
        finally:
            self._going = False
            start.abort()
            futures.wait(threads)
        for endpoint in self.endpoints:
            endpoint.collect()
        finished = [thread.result() for thread in threads]
        return all(finished)

    def _work(self, endpoint: "_Endpoint", turn: TakeTurn, start: threading.Barrier) -> bool:
        with contextlib.suppress(threading.BrokenBarrierError):
            start.wait()
        with endpoint.stopwatch.set_running(True):
            while self._going:
                endpoint.collect()
                endpoint.share_breaks()
                awaited = turn()
                if awaited == FINISHED:
                    return True
                endpoint.note_turn(awaited)
                with contextlib.suppress(queue.Empty):
                    for _ in range(awaited):
                        endpoint.inbox.append(endpoint.queue.get(timeout=_PATIENCE_SECONDS))
        return False


def _in_background(work: Callable[[], bool]) -> futures.Future[bool]:
    """Python would wait at its exit for an executor's thread, even one whose step is stuck."""
    outcome: futures.Future[bool] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class _Endpoint(Endpoint):
    def __init__(self, rank: int, agents: int, all_endpoints: Sequence["_Endpoint"]) -> None:
        super().__init__(rank, agents, Stopwatch())
        self.queue: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._all = all_endpoints

    def send(self, message: Message, recipients: Sequence[int]) -> None:
        for recipient in recipients:
            self._all[recipient].queue.put(message)

    def announce_break(self, seconds: float) -> None:
        for endpoint in self._all:
            if endpoint is not self:
                endpoint.breaks.append(seconds)

    def collect(self) -> None:
        """Move what has arrived to the inbox."""
        while not self.queue.empty():
            self.inbox.append(self.queue.get())
