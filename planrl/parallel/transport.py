"""A transport owns the loop, the clock and the waiting. It knows nothing of what messages mean."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from planrl.parallel.endpoint import Endpoint
from planrl.parallel.world import World

FINISHED = -1

TakeTurn = Callable[[], int]
"""Does a little of an agent's work, and never blocks. Returns how many more messages must arrive
before the next turn is of any use (0 to go straight on), or FINISHED."""


class Transport(ABC):
    """Carries messages among the agents of one group."""

    endpoints: Sequence[Endpoint]
    """Of the agents in this process, by rank."""
    world: World
    """The processes over which the group is spread."""

    @abstractmethod
    def run(self, turns: Sequence[TakeTurn], should_pause: Callable[[], bool]) -> bool:
        """Give each agent here turns, and return whether all have finished. All ranks call this.

        `should_pause` is asked many times a second, on the calling thread. Once it says so in any
        process, all stop between two turns, with every message in the state of an endpoint.
        """
