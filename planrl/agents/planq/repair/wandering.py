"""Count-based exploration, for the steps in which no operator runs."""

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.jit import UInts
from planrl.jit.rng import integer

_ROWS = 1 << 13


class Wanderer:
    """Takes the action least tried for an observation, which gets further than a random walk."""

    def __init__(self, action_count: int, rng: UInts) -> None:
        self._rng = rng
        self._tries = np.zeros((_ROWS, action_count), np.int64)  # by a hash of the observation

    def choose(self, observation_key: int) -> int:
        tries = self._tries[observation_key % _ROWS]
        least = np.flatnonzero(tries == tries.min())
        action = int(least[integer(self._rng, len(least))])
        tries[action] += 1
        return action

    def resume_state(self) -> NamedArrays:
        rows = np.flatnonzero(self._tries.any(axis=1))
        return {"rows": rows, "tries": self._tries[rows]}

    def resume(self, saved: Arrays) -> None:
        rows = saved.take("rows", np.int64, (None,), below=_ROWS)
        self._tries[:] = 0
        self._tries[rows] = saved.take("tries", np.int64, (len(rows), self._tries.shape[1]))
