"""Gymnasium calls two Dict spaces equal whatever the order of their keys, but columns follow it."""

from typing import Any

import gymnasium
from gymnasium import spaces

from planrl.domains.adapter import Env
from planrl.errors import InputError


def key_order(space: spaces.Space[Any] | None, prefix: str = "") -> list[str]:
    """Return the path of every Dict key in `space`, such as `arm.angle`, in order."""
    if isinstance(space, spaces.Tuple):
        return [path for i, part in enumerate(space) for path in key_order(part, f"{prefix}{i}.")]
    paths = []
    for key, part in space.items() if isinstance(space, spaces.Dict) else ():
        paths += [f"{prefix}{key}", *key_order(part, f"{prefix}{key}.")]
    return paths


def in_key_order(env: Env, order: list[str]) -> Env:
    """Return `env`, wrapped if need be so that the keys of its observations have that order.

    Raises:
        InputError: Both have keys, but not the same ones.
    """
    found = key_order(getattr(env, "observation_space", None))  # the agent refuses one without
    if found == order or not (found and order):
        return env
    if sorted(found) != sorted(order):
        raise InputError(
            f"the agent observes the keys {', '.join(order)}, found {', '.join(found)}"
        )
    wrapped = gymnasium.Wrapper[Any, Any, Any, Any](env)
    wrapped.observation_space = _reordered(env.observation_space, order, "")
    return wrapped


def _reordered(space: spaces.Space[Any], order: list[str], prefix: str) -> spaces.Space[Any]:
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(
            _reordered(each, order, f"{prefix}{i}.") for i, each in enumerate(space)
        )
    if isinstance(space, spaces.Dict):
        keys = sorted(space, key=lambda key: order.index(f"{prefix}{key}"))
        return spaces.Dict(
            [(key, _reordered(space[key], order, f"{prefix}{key}.")) for key in keys]
        )
    return space
