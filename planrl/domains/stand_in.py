"""What a saved agent keeps of its environment, so that it can act with none."""

import re
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium import spaces

from planrl.errors import InputError


class StandIn(gymnasium.Env[Any, Any]):
    """Has the spaces and the name of an environment, and cannot run."""

    def __init__(self, observations: Any, actions: Any, name: str | None) -> None:
        self.observation_space, self.action_space, self.name = observations, actions, name

    def reset(self, *, seed: int | None = None, options: Any = None) -> NoReturn:
        raise InputError(
            "the agent was loaded with no environment, so it can only act; give one to load, or "
            "to evaluate"
        )

    def step(self, action: Any) -> NoReturn:
        self.reset()


def to_json(space: spaces.Space[Any]) -> Any:
    """Describe a space, or return None for a kind that has no description."""
    match space:
        case spaces.Discrete():
            return ["Discrete", int(space.n), int(space.start)]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist(), str(space.dtype)]
        case spaces.MultiBinary():
            return ["MultiBinary", np.asarray(space.n).tolist()]
        case spaces.Box():
            bounds = map(_bound_to_json, (space.low, space.high))
            return ["Box", *bounds, list(space.shape), str(space.dtype)]
        case spaces.Tuple() if None not in (parts := list(map(to_json, space))):
            return ["Tuple", *parts]
        case spaces.Dict() if all(isinstance(key, str | int) for key in space):
            parts = [[key, to_json(part)] for key, part in space.items()]
            return ["Dict", *parts] if all(part for _, part in parts) else None
    return None


def from_json(description: Any) -> spaces.Space[Any]:
    """Undo `to_json`. Nonsense raises whatever Gymnasium does."""
    match description:
        case ["Discrete", count, start]:
            return spaces.Discrete(count, start=start)
        case ["MultiDiscrete", counts, starts, dtype]:
            return spaces.MultiDiscrete(counts, dtype, start=starts)
        case ["MultiBinary", shape]:
            return spaces.MultiBinary(shape)
        case ["Box", low, high, shape, dtype]:
            low, high = (np.broadcast_to(np.array(each, dtype), shape) for each in (low, high))
            return spaces.Box(low, high, dtype=dtype)
        case ["Tuple", *parts]:
            return spaces.Tuple(map(from_json, parts))
        case ["Dict", *parts]:
            return spaces.Dict([(key, from_json(part)) for key, part in parts])
    raise ValueError(f"{description!r} is no space")


def from_summaries(observations: str, actions: str) -> list[Any]:
    """Return the descriptions that format 1's texts imply. It gave no bounds past eight columns."""
    first, last = map(int, actions.split(" to "))
    columns = re.findall(r"([\[{])(\S+?)(?:\.\.|, )(\S+?)[\]}]", observations)
    low, high = ([float(column[side]) for column in columns] for side in (1, 2))
    whole = all(bracket == "{" for bracket, _, _ in columns) and np.isfinite([low, high]).all()
    shape = [len(columns)]
    box = ["Box", low, high, shape, "int64" if whole else "float64"] if columns else None
    return [box, ["Discrete", last - first + 1, first]]


def _bound_to_json(bound: Any) -> Any:
    """Return one number if all entries are equal. Floats become text, as JSON has no infinity."""
    values = np.unique(bound)
    numbers = np.asarray(values[0] if len(values) == 1 else bound)
    return (numbers.astype(str) if numbers.dtype.kind == "f" else numbers).tolist()
