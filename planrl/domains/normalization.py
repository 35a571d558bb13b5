"""The running statistics of wrappers such as Gymnasium's NormalizeObservation.

They decide what an observation means to the agent, so they are part of what it has learned.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.typing import NDArray

from planrl.domains.adapter import Env, layers

Statistics = dict[str, NDArray[Any]]

_MOMENTS = "mean", "var", "count"


def statistics(env: Env) -> Statistics:
    """Return a copy of the statistics, with names such as `obs_rms0/mean`."""
    return {
        f"{name}/{moment}": np.array(getattr(running, moment))
        for name, _, running in _running_statistics(env)
        for moment in _MOMENTS
    }


def set_statistics(env: Env, given: Mapping[str, NDArray[Any]]) -> None:
    """Undo `statistics`, for each wrapper that `given` describes."""
    for name, _, running in _running_statistics(env):
        for moment in _MOMENTS:
            value = given.get(f"{name}/{moment}")
            if value is not None:
                setattr(running, moment, value.item() if moment == "count" else value.copy())


@contextlib.contextmanager
def normalizing_as(env: Env, trained_in: Env) -> Iterator[None]:
    """Hold `env`'s statistics at those of `trained_in`, and then put its own back.

    A wrapper that the user has frozen keeps its own throughout.
    """
    own, learned = statistics(env), statistics(trained_in)
    updating = [
        (name, layer)
        for name, layer, _ in _running_statistics(env)
        if vars(layer).get("_update_running_mean", True)
    ]
    prefixes = tuple(f"{name}/" for name, _ in updating)
    fitting = {name for name in own.keys() & learned if own[name].shape == learned[name].shape}
    set_statistics(env, {name: learned[name] for name in fitting if name.startswith(prefixes)})
    freezable = [layer for _, layer in updating if hasattr(layer, "update_running_mean")]
    try:
        for layer in freezable:
            layer.update_running_mean = False
        yield
    finally:
        for layer in freezable:
            layer.update_running_mean = True
        set_statistics(env, own)


def _running_statistics(env: Env) -> Iterator[tuple[str, Any, RunningMeanStd]]:
    """Names count from the inside, so that wrappers of other kinds do not change them."""
    seen: Counter[str] = Counter()
    for layer in reversed(layers(env)):
        for attribute, value in list(vars(layer).items()):
            if isinstance(value, RunningMeanStd):
                yield f"{attribute}{seen[attribute]}", layer, value
                seen[attribute] += 1
