"""The shapes of observations, as text. A table that is keyed by observations needs one shape."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

OBSERVATION_SHAPE = "observations of shape"
"""The entry in the `signature` of an agent that has such a table. None stands for unknown."""

ARRAY_SPACES = spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete

# An array's shape, or else the shapes of the parts.
_Shape = tuple[int, ...] | list["_Shape"] | dict[str, "_Shape"]


class Shapes(NamedTuple):
    """What is known of an environment's shape. A wrapper may change it and keep the old space."""

    observed: str | None
    declared: str | None

    def conflict(self, found: "Shapes") -> tuple[str, str] | None:
        """Return the expected shape and the one found, if they are known to differ."""
        if self.observed and found.observed:
            return None if self.observed == found.observed else (self.observed, found.observed)
        expected, other = self.observed or self.declared, found.observed or found.declared
        has_match = set(self) & set(found) - {None}
        return (expected, other) if expected and other and not has_match else None


def observed_shape(observation: Any) -> str:
    """Describe the shape of an observation. Tuples, lists and arrays of one shape are alike."""
    return str(_shape(observation))


def declared_shape(space: spaces.Space[Any] | None) -> str | None:
    """Return the `observed_shape` of a space's observations, or None if they have no fixed one."""
    is_fixed = all(isinstance(leaf, (*ARRAY_SPACES, spaces.Text)) for leaf in _leaves(space))
    return str(_shape(space)) if is_fixed else None


def may_vary(space: spaces.Space[Any]) -> bool:
    """Tell whether a space says that the shape of its observations can change."""
    kinds = spaces.Graph, spaces.OneOf, spaces.Sequence
    return any(isinstance(leaf, kinds) for leaf in _leaves(space))


def _shape(value: Any) -> _Shape:
    """Return the shape of an observation, or that of the observations of a space."""
    if isinstance(value, (np.ndarray, *ARRAY_SPACES)):
        return tuple(map(int, value.shape or ()))
    if isinstance(value, Mapping | spaces.Dict):
        return {str(key): _shape(value[key]) for key in sorted(value, key=str)}
    if not isinstance(value, tuple | list | spaces.Tuple):
        return ()
    parts = [_shape(part) for part in value]
    first = parts[0] if parts else ()
    if isinstance(first, tuple) and all(part == first for part in parts):
        return len(parts), *first
    return parts


def _leaves(space: spaces.Space[Any] | None) -> list[spaces.Space[Any] | None]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [space]
    parts = space.values() if isinstance(space, spaces.Dict) else space
    return [leaf for part in parts for leaf in _leaves(part)]
