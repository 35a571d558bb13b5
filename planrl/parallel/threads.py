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
        self.ports: list[_Port] = []
        self.ports += [_Port(rank, agents, self.ports) for rank in range(agents)]
        self._going = False

    def run(self, turns: Sequence[Turn], should_pause: Callable[[], bool]) -> bool:
        self._going = True
        for port in self.ports:
            port.forget_breaks()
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
                port.share_breaks()
                awaited = turn()
                if awaited == FINISHED:
                    return True
                port.note_turn(awaited)
                with contextlib.suppress(queue.Empty):
                    for _ in range(awaited):
                        port.inbox.append(port.queue.get(timeout=_PATIENCE_SECONDS))
        return False


class _Port(Port):
    def __init__(self, rank: int, agents: int, everyones: Sequence["_Port"]) -> None:
        super().__init__(rank, agents, Stopwatch())
        self.queue: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._everyones = everyones

    def send(self, message: Message, recipients: Sequence[int]) -> None:
        for recipient in recipients:
            self._everyones[recipient].queue.put(message)

    def announce_break(self, seconds: float) -> None:
        for port in self._everyones:
            if port is not self:
                port.breaks.append(seconds)

    def collect(self) -> None:
        """Move what has arrived to the inbox."""
        while not self.queue.empty():
            self.inbox.append(self.queue.get())
