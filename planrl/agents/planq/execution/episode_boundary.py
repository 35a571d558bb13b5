"""Tells `act` that a new episode has begun, when the atoms cannot.

A Gymnasium loop never shows `act` an episode's last observation. An operator with an invariant may
be running without its preconditions then, and nothing at the next start need make its invariant
false. So each observation is compared with the one before, and with those that began episodes.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.jit import Floats

# The starts that are kept hold this many numbers at most, bar the first.
_MOST_NUMBERS = 1 << 14


def numbers_in(observation: Any) -> Floats:
    """Return all the numbers of an observation, whatever holds them."""
    with contextlib.suppress(TypeError, ValueError):
        return np.nan_to_num(np.array(observation, np.float64).ravel(), posinf=0, neginf=0)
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
    """Observations with which episodes have begun, and whether an operator has run through each."""

    def __init__(self, observations: Iterable[Any]) -> None:
        self._passed: dict[bytes, bool] = {}
        self._points = np.zeros((0, 0))
        for observation in observations:
            self.note_start(observation)

    def note_start(self, observation: Any) -> None:
        self._add(numbers_in(observation))

    def note_passing(self, observation: Any) -> None:
        if (key := numbers_in(observation).tobytes()) in self._passed:
            self._passed[key] = True

    def can_only_begin(self, point: Floats) -> bool:
        return self._passed.get(point.tobytes()) is False

    def distance(self, point: Floats) -> float:
        """Return how far the nearest start is."""
        if self._points.shape[1:] != point.shape:
            return np.inf
        return float(np.linalg.norm(self._points - point, axis=1).min(initial=np.inf))

    def state_dict(self) -> NamedArrays:
        return {"points": self._points, "passed": np.array([*self._passed.values()], np.bool_)}

    def load_state_dict(self, saved: Arrays) -> None:
        """Add the saved starts to those of this environment."""
        points = saved.take("points", np.float64, (None, None))
        for point, passed in zip(
            points, saved.take("passed", np.bool_, (len(points),)), strict=True
        ):
            self._add(point)
            if passed and point.tobytes() in self._passed:
                self._passed[point.tobytes()] = True

    def _add(self, point: Floats) -> None:
        if not self._passed:
            self._points = np.zeros((0, len(point)))
        fits = self._points.shape[1:] == point.shape and self._points.size < _MOST_NUMBERS
        if fits and point.tobytes() not in self._passed:
            self._passed[point.tobytes()], self._points = False, np.vstack([self._points, point])


class BoundaryDetector:
    """Watches the observations of one actor."""

    def __init__(self, starts: EpisodeStarts) -> None:
        self._starts, self._last, self._step_length = starts, np.zeros(0), 0.0

    def is_new_episode(self, observation: Any, guarded: bool) -> bool:
        """Whether a reset explains the observation better than a step does.

        That matters only if the running operator is `guarded` by an invariant. It does if only
        resets have led there; or if the observation has moved more than twice as far as in the
        recent steps of such an operator, and lies nearer to a start than that.
        """
        point, last = numbers_in(observation), self._last
        self._last = point
        if not guarded:
            return False
        if self._starts.can_only_begin(point):
            return True
        moved = float(np.linalg.norm(point - last)) if point.shape == last.shape else 0.0
        if 0 < 2 * self._step_length < moved and self._starts.distance(point) < moved:
            return True
        # A reset that is missed passes for a long step, which must not hide the later resets.
        if moved:
            self._step_length = max((self._step_length + moved) / 2, moved)
        return False
