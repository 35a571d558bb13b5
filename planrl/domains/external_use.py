"""Notices that someone else has used an environment while its agent was not learning.

It only reads, so the environment copies, pickles and mocks as it did before. It knows no attribute
by name. It watches random generators, and what the first few steps change: the rest may belong to
rendering or to settings.
"""

import numbers
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
import numpy as np

_STEPS_STUDIED = 16

# Bounds on the cost of a reading. What lies beyond them is rarely an episode's only state.
_MOST_ITEMS, _MOST_BYTES = 240, 2**16

# By the id of an environment, so that our own use of one is noticed even if its state is hidden.
_latest: weakref.WeakValueDictionary[int, "ExternalUseDetector"] = weakref.WeakValueDictionary()


class ExternalUseDetector:
    """Watches an unwrapped environment, and the wrappers round it that count an episode's steps."""

    def __init__(self, core: object, counters: Iterable[object]) -> None:
        self.steps_to_study = _STEPS_STUDIED
        self._identity = id(core)
        self._watched: list[tuple[object, set[str]]] = [(each, set()) for each in (core, *counters)]
        self._left: list[Any] = []

    def study(self, step: Callable[[int], Any], action: int) -> Any:
        """Return step(action), and from now on watch the attributes that it changed."""
        readings = [_read(holder, _attributes(holder)) for holder, _ in self._watched]
        result = step(action)
        for (holder, names), before in zip(self._watched, readings, strict=True):
            for name, value in _attributes(holder).items():
                if isinstance(holder, gymnasium.Wrapper) and value is holder.env:
                    continue
                if isinstance(value, np.random.Generator) or _reading(value) != before.get(name):
                    names.add(name)
        self.steps_to_study -= 1
        return result

    def leave(self) -> None:
        """Remember the environment as it is."""
        self._left = self._look()
        _latest[self._identity] = self

    def finds_as_left(self) -> bool:
        """Tell whether nobody has moved the environment since `leave`."""
        return _latest.get(self._identity) is self and self._look() == self._left

    def _look(self) -> list[Any]:
        return [_read(holder, names) for holder, names in self._watched]


def _read(holder: object, names: Iterable[str]) -> dict[str, Any]:
    attributes = _attributes(holder)
    return {name: _reading(attributes.get(name)) for name in names}


def _attributes(value: object) -> dict[str, Any]:
    """Return those in `__dict__` and in `__slots__`, running none of the object's own code."""
    state: Any = object.__getstate__(value)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}


def _reading(value: Any, room: int = _MOST_ITEMS) -> Any:
    """Return plain data that changes with `value`, even in place. Its parts share the `room`."""
    match value:
        case None | str() | bytes() | int():
            return value
        case np.ndarray():
            return value.nbytes <= _MOST_BYTES and value.tobytes()
        case np.random.Generator():
            return pickle.dumps(value.bit_generator.state)
        case np.generic() | numbers.Number():
            return str(value)  # NaN equals nothing
        case list() | tuple() | set() | frozenset() | deque():
            items: Any = value
        case _:
            items = (value if isinstance(value, dict) else _attributes(value)).values()
    if len(items) > room:
        return len(items)
    return [_reading(item, room // (len(items) + 1)) for item in items]
