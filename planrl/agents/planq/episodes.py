"""The one rule by which a plain `act` loop guesses that a new episode has begun.

Guessing stops at the first `reset`, or `predict` with a true `episode_start`. Until then, a new
episode has begun when a reset explains the observation and a step does not:

- the plan's last operator has stopped, so the goal may have been reached unseen;
- an operator has failed by a change that no operator explains;
- the observation has jumped to near a known start, much further than the stream's recent steps; or
- it is a known start, and the running operator has already left its preconditions behind.

Noise lengthens the recent steps too, and so is not taken for a jump.
"""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.planq.symbols.events import Event, is_unexplained
from planrl.agents.planq.transition import AttemptResult, Ending
from planrl.jit import Floats

# The starts that are kept hold this many numbers at most, bar the first.
_MOST_NUMBERS = 1 << 14
# A jump is this many times the upper quartile of the recent steps. Gaussian noise gets there in
# under one step in 10,000 if the observation is one number, and far more seldom if it has more.
_JUMP_FACTOR = 4.0
_FEWEST_STEPS, _RECENT_STEPS = 4, 64


def numbers_in(observation: Any) -> Floats:
    """Return all the numbers of an observation, whatever holds them."""
    with contextlib.suppress(TypeError, ValueError):
        return np.array(observation, np.float64).ravel()
    return np.concatenate([np.zeros(0), *map(numbers_in, _parts(observation))])


def _parts(observation: Any) -> Iterator[Any]:
    if isinstance(observation, Mapping):
        yield from (observation[key] for key in sorted(observation, key=str))
    elif isinstance(observation, tuple | list):
        yield from observation
    elif hasattr(observation, "__dict__"):
        yield from (
            part
            for part in vars(observation).values()
            if np.isscalar(part) or isinstance(part, np.ndarray | tuple)
        )


class EpisodeStarts:
    """Observations with which episodes have begun."""

    def __init__(self, observations: Iterable[Any]) -> None:
        self._known: dict[bytes, Floats] = {}
        self._size, self._points = 0, np.zeros((0, 0))
        for observation in observations:
            self.note_start(observation)

    def __contains__(self, point: Floats) -> bool:
        return point.tobytes() in self._known

    def note_start(self, observation: Any) -> None:
        if len(self._known) * self._size < _MOST_NUMBERS:
            point = np.nan_to_num(numbers_in(observation), posinf=0, neginf=0)
            if not self._known or len(point) == self._size:
                self._known[point.tobytes()], self._size = point, len(point)

    def distance(self, point: Floats) -> float:
        """Return how far the nearest start is."""
        if len(point) != self._size or not self._known:
            return np.inf
        return float(np.linalg.norm(self._stacked() - point, axis=1).min())

    def state_dict(self) -> NamedArrays:
        return {"points": self._stacked()}

    def load_state_dict(self, saved: Arrays) -> None:
        """Add the saved starts to those of this environment."""
        for point in saved.take("points", np.float64, (None, None)):
            self.note_start(point)

    def _stacked(self) -> Floats:
        if len(self._points) != len(self._known):
            self._points = np.array([*self._known.values()])
        return self._points


class ResetDetector:
    """Watches the observations of one stream."""

    def __init__(self, starts: EpisodeStarts) -> None:
        self._starts, self._last = starts, np.zeros(0)
        self._steps: deque[float] = deque(maxlen=_RECENT_STEPS)
        self._jump = np.inf

    def is_new_episode(self, observation: Any, outlasts: bool) -> bool:
        """`outlasts` says that the running operator goes on without its preconditions."""
        point, last = numbers_in(observation), self._last
        self._last = point
        if point.shape != last.shape:
            return False
        if outlasts and point in self._starts:
            return True
        difference = point - last
        moved = float(difference @ difference) ** 0.5
        if moved > self._jump and 2 * self._starts.distance(point) < moved:
            return True
        if 0 < moved < np.inf:
            self._steps.append(moved)
            if len(self._steps) >= _FEWEST_STEPS:
                self._jump = _JUMP_FACTOR * sorted(self._steps)[3 * len(self._steps) // 4]
        return False

    def copy(self) -> "ResetDetector":
        other = ResetDetector(self._starts)
        other._last, other._steps, other._jump = self._last, self._steps.copy(), self._jump
        return other


def may_have_ended_episode(result: AttemptResult, event: Event) -> bool:
    """Tell whether a reset would explain an attempt's end as well as this event does."""
    return result.rest == 0 or (result.ending == Ending.BROKE and is_unexplained(event))
