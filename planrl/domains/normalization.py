"""The running statistics of wrappers such as Gymnasium's NormalizeObservation.

They decide what an observation means to the agent, so they are part of what it has learned.
"""

import contextlib
import copy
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

    Where training has left none, as for an agent from a file without them, `env` goes its own way.
    """
    own = statistics(env)
    sources = {name: running for name, _, running in _running_statistics(trained_in)}
    freezable = []
    for name, layer, running in _running_statistics(env):
        source = sources.get(name, running)
        if source.count >= 1 and np.shape(source.mean) == np.shape(running.mean):
            vars(running).update(copy.deepcopy(vars(source)))
        if running.count >= 1 and getattr(layer, "update_running_mean", False):
            freezable.append(layer)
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
