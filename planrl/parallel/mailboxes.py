"""Carries bytes between processes, without blocking, a lock or a thread.

Each process has one datagram socket, to which all the others write. A datagram arrives whole, so
a writer that is killed leaves nothing half done. A longer message goes in several.
"""

import collections
import contextlib
import errno
import select
import socket
import struct
from collections.abc import Iterator, Sequence

# The sender, the channel, and whether the message ends here.
_HEADER = struct.Struct("HH?")
_CHUNK_BYTES, _BUFFER_BYTES = 2**16, 2**22
_FULL = errno.EAGAIN, errno.ENOBUFS


class Mailboxes:
    """Make them before the processes, which inherit the `descriptors`.

    Messages from one sender arrive in the order sent.
    """

    def __init__(self, count: int, rank: int = 0, descriptors: Sequence[int] = ()) -> None:
        self.rank = rank
        """Whose mailbox `receive` empties."""
        self.in_flight = 0
        """Messages that have yet to leave this process in full."""
        self._unsent: dict[int, collections.deque[tuple[bytes, memoryview, bool]]] = {}
        self._partial = [bytearray() for _ in range(count)]
        self._buffer = memoryview(bytearray(_HEADER.size + _CHUNK_BYTES))
        ends = [socket.socket(fileno=descriptor) for descriptor in descriptors]
        while len(ends) < 2 * count:
            ends += socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        for end in ends:
            end.setblocking(False)
            end.set_inheritable(False)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        self._readers, self._writers = ends[::2], ends[1::2]
        self.descriptors = [end.fileno() for end in ends]

    def post(self, recipient: int, channel: int, payload: memoryview) -> None:
        """Queue some bytes, which must not change afterwards, and send what fits now."""
        queue = self._unsent.setdefault(recipient, collections.deque())
        for start in range(0, max(1, len(payload)), _CHUNK_BYTES):
            last = start + _CHUNK_BYTES >= len(payload)
            header = _HEADER.pack(self.rank, channel, last)
            queue.append((header, payload[start : start + _CHUNK_BYTES], last))
        self.in_flight += 1
        self._send_to(recipient)

    def receive(self) -> Iterator[tuple[int, int, bytearray]]:
        """Send what fits, and yield the sender, channel and bytes of each message that is in."""
        for recipient in list(self._unsent):
            self._send_to(recipient)
        with contextlib.suppress(BlockingIOError):
            while True:
                size = self._readers[self.rank].recv_into(self._buffer)
                sender, channel, last = _HEADER.unpack_from(self._buffer)
                self._partial[sender] += self._buffer[_HEADER.size : size]
                if last:
                    payload, self._partial[sender] = self._partial[sender], bytearray()
                    yield sender, channel, payload

    def wait(self, seconds: float) -> None:
        """Sleep until `receive` may have something to do, or for that long."""
        poll = select.poll()
        poll.register(self._readers[self.rank], select.POLLIN)
        for recipient in self._unsent:
            poll.register(self._writers[recipient], select.POLLOUT)
        poll.poll(seconds * 1000)

    def close(self) -> None:
        """Close this process' copies of the sockets."""
        for end in (*self._readers, *self._writers):
            end.close()

    def _send_to(self, recipient: int) -> None:
        queue = self._unsent[recipient]
        while queue:
            header, chunk, last = queue[0]
            try:
                self._writers[recipient].sendmsg((header, chunk))
            except OSError as error:
                if error.errno in _FULL:
                    return
                raise
            queue.popleft()
            self.in_flight -= last
        del self._unsent[recipient]
