"""Episode state, kept apart from what an agent has learned: one `Stream` for each environment."""

import reprlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from planrl.errors import InputError


class Stream(ABC):
    """What an agent remembers of the episode under way in one stream of observations."""

    @abstractmethod
    def reset(self) -> None:
        """Take the next observation as the first of an episode.

        From then on the stream relies on being told, and does not guess where episodes begin.
        """

    @abstractmethod
    def act(self, observation: Any, mask: Any = None) -> Any:
        """Return the greedy action for the stream's next observation, as `Agent.act` does."""


class StatelessStream(Stream):
    """The stream of an agent whose action depends on the observation alone."""

    def __init__(self, act: Callable[[Any, Any], Any]) -> None:
        self._act = act

    def reset(self) -> None:
        pass

    def act(self, observation: Any, mask: Any = None) -> Any:
        return self._act(observation, mask)


class PredictState:
    """The `state` of `Agent.predict`: a stream for each environment."""

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.streams: list[Stream] = []

    def __reduce__(self) -> NoReturn:
        raise TypeError("the state of `predict` cannot be copied or pickled; pass it back as it is")


class PredictStates(threading.local):
    """Finds the streams for each call of one agent's `predict`.

    Many callers drop the state, as in `action, _ = agent.predict(observation)`. So each thread
    keeps the last state that it was given and has not passed back, for each size of batch. A call
    with no state takes over those streams.
    """

    def __init__(self, owner: object) -> None:
        self._owner = owner
        self._unclaimed: dict[int, PredictState] = {}
        self._is_reset = False

    def reset(self) -> None:
        """Begin an episode in each environment of this thread's next call that has no state."""
        self._is_reset = True
        for state in self._unclaimed.values():
            for stream in state.streams:
                stream.reset()

    def for_call(
        self, state: Any, starts: list[bool], new_stream: Callable[[], Stream]
    ) -> PredictState:
        """Return the state to act with. The streams for which `starts` is true have been reset."""
        count = len(starts)
        if state is None:
            # Where every episode begins there is nothing to take over, and the last state may
            # belong to another loop that has yet to pass it back.
            state = self._take_over(count, keep_streams=not all(starts))
            if self._is_reset and not state.streams:
                starts = [True] * count
            self._is_reset = False
        else:
            self._claim(state, count)
        state.streams = state.streams or [new_stream() for _ in starts]
        for stream, is_start in zip(state.streams, starts, strict=True):
            if is_start:
                stream.reset()
        return state  # type: ignore[no-any-return]

    def _take_over(self, count: int, keep_streams: bool) -> PredictState:
        state, last = PredictState(self._owner), self._unclaimed.get(count)
        if last and keep_streams:
            state.streams, last.streams = last.streams, []
        self._unclaimed[count] = state
        return state

    def _claim(self, state: Any, count: int) -> None:
        if not isinstance(state, PredictState) or state.owner is not self._owner:
            raise InputError(
                f"state must be None or what this agent's predict returned, found {state!r}"
            )
        if len(state.streams) not in (0, count):
            raise InputError(
                f"the state is for {len(state.streams)} environments, found {count} observations"
            )
        if self._unclaimed.get(count) is state:
            del self._unclaimed[count]


def episode_starts(episode_start: Any, count: int) -> list[bool]:
    """Return a flag for each of `count` environments, from None, one flag, or one for each."""
    if episode_start is None:
        return [False] * count
    flags = np.asarray(episode_start, object)
    if flags.shape not in ((), (count,)) or not all(
        np.ndim(flag) == 0 and flag in (0, 1) for flag in flags.flat
    ):
        raise InputError(
            f"episode_start must be True or False for each of the {count} observations, "
            f"found {reprlib.repr(episode_start)}"
        )
    return [bool(flag) for flag in np.broadcast_to(flags, count)]
