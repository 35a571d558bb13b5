"""Who sends to whom."""

from collections.abc import Callable
from typing import NamedTuple

from planrl.parallel.endpoint import Endpoint, Message


class Stage(NamedTuple):
    """Send what is held to `recipients`; then hear from `senders`, and combine or replace it."""

    recipients: tuple[int, ...] = ()
    senders: tuple[int, ...] = ()
    replaces: bool = False


def everyone_else(rank: int, agents: int) -> tuple[int, ...]:
    """Begin with the next rank, so that no agent is everybody's first or last recipient."""
    return tuple((rank + offset) % agents for offset in range(1, agents))


def direct_route(rank: int, agents: int) -> list[Stage]:
    """All to all: one stage, at a cost to each agent that grows with the group."""
    others = everyone_else(rank, agents)
    return [Stage(others, others)]


def tree_route(rank: int, agents: int) -> list[Stage]:
    """Up a binomial tree and down again: no agent handles more than 2 log2(agents) messages.

    The roots of the two halves swap what they hold, which saves a hop.
    """
    half = 1 << (agents - 1).bit_length() - 1
    span = rank & -rank or half
    children = [rank + (1 << bit) for bit in range(span.bit_length() - 1)]
    children = [child for child in children if child < agents]
    parent = (rank ^ span,)
    return [
        *(Stage(senders=(child,)) for child in children),
        Stage(parent, parent, replaces=span != half),
        Stage(recipients=tuple(reversed(children))),
    ]


class Reduction:
    """One agent's part in an all-reduce, as a state machine.

    `combine` gets messages in order of rank, so the result has the same bits on every agent and
    every transport, in whatever order they arrived.
    """

    def __init__(
        self, endpoint: Endpoint, route: list[Stage], combine: Callable[[list[Message]], Message]
    ) -> None:
        self._endpoint, self._route, self._combine = endpoint, route, combine
        self.held = Message(endpoint.rank, False, [])
        self.results: list[Message] = []
        """At the end, the messages whose combination is the result. The last combining is left to
        the caller where nobody else needs it, since it may be done without a further copy."""
        self.stage = len(route)
        self._last_to_send = max(i for i, stage in enumerate(route) if stage.recipients)

    @property
    def under_way(self) -> bool:
        """Whether the `results` are not in yet."""
        return self.stage < len(self._route)

    def begin(self, message: Message) -> None:
        """Contribute `message`."""
        self.held, self.stage = message, 0
        self._endpoint.send(message, self._route[0].recipients)

    def proceed(self) -> int:
        """Go as far as the inbox allows, and return the number of messages still awaited."""
        endpoint = self._endpoint
        while True:
            _, senders, replaces = self._route[self.stage]
            if senders:
                # A quick sender's message for the next round may be in already: take the oldest.
                oldest = {message.sender: message for message in reversed(endpoint.inbox)}
                heard = [oldest[sender] for sender in senders if sender in oldest]
                if len(heard) < len(senders):
                    return len(senders) - len(heard)
                used = set(map(id, heard))
                endpoint.inbox[:] = [
                    message for message in endpoint.inbox if id(message) not in used
                ]
                self.results = heard if replaces else sorted([self.held, *heard])
                if self.stage < self._last_to_send:
                    _, last, parts = heard[0] if replaces else self._combine(self.results)
                    self.held = Message(endpoint.rank, last, parts)
                    self.results = [self.held]
            self.stage += 1
            if not self.under_way:
                return 0
            endpoint.send(self.held, self._route[self.stage].recipients)
