"""Tells one observation from a vector environment's batch, and converts to and from batches.

Gymnasium and Stable-Baselines3 give a batch the same form: each array of the space gains a first
axis, and a Dict or Tuple holds a batch for each of its parts.
"""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from planrl.domains.shapes import ARRAY_SPACES
from planrl.errors import InputError


def batch_size(space: spaces.Space[Any] | None, observation: Any) -> int | None:
    """Return the number of observations in a batch or list, or None for a single observation.

    Only the number of axes counts, since a symbolic model may read arrays of other lengths than
    its first environment had. In a space with no arrays, everything is a single observation.
    """
    if isinstance(space, ARRAY_SPACES):
        # A tuple is no batch: a wrapper may unpack a Discrete observation and keep the space.
        has_extra_axis = _axes(observation) == len(space.shape or ()) + 1
        return len(observation) if has_extra_axis and not isinstance(observation, tuple) else None
    if _is_list_of_observations(space, observation):
        return len(observation)
    sizes = {batch_size(part, value) for part, value in _parts(space, observation)} - {None}
    if len(sizes) > 1:
        raise InputError(f"the parts of the batch differ in length: {reprlib.repr(observation)}")
    return sizes.pop() if sizes else None


def observation_at(space: spaces.Space[Any] | None, batch: Any, index: int) -> Any:
    """Return one observation of a batch, as its own environment gave it."""
    if _is_list_of_observations(space, batch):
        return batch[index]
    if isinstance(space, spaces.Dict) and isinstance(batch, Mapping):
        return {key: observation_at(space.get(key), part, index) for key, part in batch.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(observation_at(part, value, index) for part, value in _parts(space, batch))
    try:
        value = batch[index]
    except (LookupError, TypeError):
        raise InputError(f"expected a batch from {space}, found {reprlib.repr(batch)}") from None
    is_number = isinstance(space, spaces.Discrete) and isinstance(value, np.generic)
    return value.item() if is_number else value


def stack_actions(space: spaces.Space[Any], actions: Sequence[Any]) -> Any:
    """Return the batch that a vector environment takes, from one action for each environment."""
    if isinstance(space, spaces.Dict):
        return {key: stack_actions(space[key], [each[key] for each in actions]) for key in space}
    if isinstance(space, spaces.Tuple):
        return tuple(
            stack_actions(part, [each[i] for each in actions]) for i, part in enumerate(space)
        )
    if not isinstance(space, ARRAY_SPACES):
        return tuple(actions)
    try:
        return np.array(actions, space.dtype).reshape(len(actions), *space.shape or ())
    except (TypeError, ValueError):
        raise InputError(f"expected actions in {space}, found {reprlib.repr(actions)}") from None


def as_numpy(space: spaces.Space[Any], action: Any) -> Any:
    """Return one action with the shape and the type of its space.

    A Discrete action becomes a NumPy integer. An array of no axes, which Stable-Baselines3 gives,
    cannot be a key, and so Gymnasium's Taxi and FrozenLake would refuse it.
    """
    if isinstance(space, spaces.Dict):
        return {key: as_numpy(part, action[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(as_numpy, space, action))
    return stack_actions(space, [action])[0]


def _axes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + (_axes(value[0]) if value else 0)
    return int(getattr(value, "ndim", 0))


def _is_list_of_observations(space: spaces.Space[Any] | None, value: Any) -> bool:
    if not (isinstance(value, list) and isinstance(space, spaces.Dict | spaces.Tuple)):
        return False
    kind = Mapping if isinstance(space, spaces.Dict) else tuple
    return all(isinstance(each, kind) for each in value)


def _parts(space: spaces.Space[Any] | None, value: Any) -> list[tuple[spaces.Space[Any], Any]]:
    """Pair each part of the space with that of the value. There are none if the two do not fit."""
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        return [(part, value[key]) for key, part in space.items() if key in value]
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple) and len(value) == len(space):
        return list(zip(space, value, strict=True))
    return []
