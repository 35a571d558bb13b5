"""Numbers for an environment's actions, since kernels count them from 0."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from planrl.domains.spaces import Flattener
from planrl.errors import InputError
from planrl.jit import Ints

MOST_COMBINATIONS = 100_000


class Combinations(Sequence[Any]):
    """The actions of a space with several discrete parts, with the last part varying fastest."""

    def __init__(self, flattener: Flattener) -> None:
        self._flattener, self.space = flattener, flattener.space
        self.shape = tuple((flattener.high - flattener.low + 1).astype(int).tolist())
        self._rows = np.indices(self.shape).reshape(len(self.shape), -1).T + flattener.low
        self._all = flattener.read_batch(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: Any) -> Any:
        if type(self._all) is np.ndarray:
            return self._all[number].copy()
        return self._flattener.read(self._rows[number])

    def batch(self, numbers: Ints) -> Any:
        """Return many actions, in the form that a vector environment takes."""
        return self._flattener.read_batch(self._rows[numbers])

    def number(self, action: Any) -> int | None:
        """Return the position of an action, or None if it is not one."""
        try:
            row = self._flattener.rows([action])[0]
            self._flattener.check(row)
        except InputError:
            return None
        digits = (row - self._flattener.low).astype(int)
        return int(np.ravel_multi_index(tuple(digits), self.shape))


Actions = range | Combinations


def actions_of(space: spaces.Space[Any]) -> Actions:
    """Return the actions in order, or an empty range if they are continuous or too many."""
    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start) + int(space.n))
    fits = 0 < _combinations(space) <= MOST_COMBINATIONS
    return Combinations(Flattener(space)) if fits else range(0)


def number_of(actions: Actions, action: Any) -> int | None:
    """Return the position of an action, or None if it is not one."""
    if isinstance(actions, Combinations):
        return actions.number(action)
    items = np.asarray(action, object).ravel().tolist()
    return actions.index(items[0]) if len(items) == 1 and items[0] in actions else None


def batch_of(actions: Actions, numbers: Ints) -> Any:
    """Return many actions, in the form that a vector environment takes."""
    return numbers + actions.start if isinstance(actions, range) else actions.batch(numbers)


def why_unnumbered(space: spaces.Space[Any]) -> InputError:
    """Return the error for a learner that has been given actions with no numbers."""
    if count := _combinations(space):
        return InputError(
            f"{space} has {count:,} combinations of actions, and each would be learned by itself; "
            f"the limit is {MOST_COMBINATIONS:,}"
        )
    continuous = isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f"
    remedy = (
        "gymnasium.wrappers.DiscretizeAction(env, bins=5) puts them into bins"
        if isinstance(space, spaces.Box)
        else "gymnasium.wrappers.TransformAction can convert them, and DiscretizeAction bins a Box"
    )
    return InputError(
        "expected Discrete actions, or MultiDiscrete, MultiBinary, or a Tuple or Dict of those, "
        f"found {'the continuous ' * continuous}{space}; {remedy}"
    )


def _combinations(space: spaces.Space[Any]) -> int:
    """Return the number of actions, or 0 if some part is not discrete."""
    match space:
        case spaces.Discrete():
            return int(space.n)
        case spaces.MultiDiscrete():
            return math.prod(space.nvec.ravel().tolist())
        case spaces.MultiBinary():
            return int(2 ** math.prod(space.shape))
        case spaces.Tuple() | spaces.Dict() if len(space):
            parts = space.values() if isinstance(space, spaces.Dict) else space
            return math.prod(map(_combinations, parts))
    return 0
