"""One thread for each agent. Kernels release the GIL, so compiled tasks use all the cores."""

import contextlib
import queue
from collections.abc import Callable, Sequence
from concurrent import futures

from planrl.parallel.port import Message, Port, Stopwatch
from planrl.parallel.transport import FINISHED, Transport, Turn
from planrl.parallel.world import World

_PATIENCE_SECONDS = 0.02


class ThreadTransport(Transport):
    """Messages pass by reference, through one queue for each agent."""

    def __init__(self, agents: int) -> None:
        self.world = World()
        queues: list[queue.SimpleQueue[Message]] = [queue.SimpleQueue() for _ in range(agents)]
        self.ports: list[_Port] = [_Port(rank, queues) for rank in range(agents)]
        self._going = False

    def run(self, turns: Sequence[Turn], should_pause: Callable[[], bool]) -> bool:
        self._going = True
        with futures.ThreadPoolExecutor(len(turns)) as pool:
            try:
                threads = [
                    pool.submit(self._work, *pair) for pair in zip(self.ports, turns, strict=True)
                ]
                while futures.wait(threads, _PATIENCE_SECONDS).not_done:
                    if should_pause() or any(t.done() and t.exception() for t in threads):
                        break
            finally:
                self._going = False
        for port in self.ports:
            port.collect()
        finished = [thread.result() for thread in threads]
        return all(finished)

    def _work(self, port: "_Port", turn: Turn) -> bool:
        with port.stopwatch.set_running(True):
            while self._going:
                port.collect()
                awaited = turn()
                if awaited == FINISHED:
                    return True
                with contextlib.suppress(queue.Empty):
                    for _ in range(awaited):
                        port.inbox.append(port.queue.get(timeout=_PATIENCE_SECONDS))
        return False


class _Port(Port):
    def __init__(self, rank: int, queues: Sequence[queue.SimpleQueue[Message]]) -> None:
        super().__init__(rank, len(queues), Stopwatch())
        self.queue, self._queues = queues[rank], queues

    def send(self, message: Message, recipients: Sequence[int]) -> None:
        for recipient in recipients:
            self._queues[recipient].put(message)

    def collect(self) -> None:
        """Move what has arrived to the inbox."""
        while not self.queue.empty():
            self.inbox.append(self.queue.get())
