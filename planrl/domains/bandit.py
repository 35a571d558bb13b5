"""The n-armed bandit (Kretchmar 2002, section 2.1), many at a time."""

import gymnasium
import numpy as np

from planrl.arguments import check_int
from planrl.domains.compiled import CompiledEnv
from planrl.jit import Floats, UInts, kernel
from planrl.jit.rng import normal

# The state: whose turn it is, the number of the trial, and then the scorecard.
_BANDIT, _TRIAL, _SCORECARD = range(3)


class Bandits(CompiledEnv):
    """Independent bandits, played in turn: one trial is one step at each of them.

    The observation is the number of the bandit whose arm is pulled next. An arm pays a normal
    reward of variance 1, about a mean that `seed` draws from N(1, 1). Episodes never end.
    """

    name = "bandits"

    def __init__(self, arms: int = 10, count: int = 1, seed: int = 0, scored: int = 0) -> None:
        """Keep a scorecard of the first `scored` trials."""
        shape = check_int("count", count, least=1), check_int("arms", arms, least=1)
        self.means = np.random.default_rng(check_int("seed", seed, most=np.inf)).normal(1, 1, shape)
        super().__init__(
            _reset,
            _step,
            gymnasium.spaces.Discrete(count),
            arms,
            parameters=np.concatenate([shape, self.means.max(axis=1), self.means], axis=None),
            hidden=1 + 2 * check_int("scored", scored),
        )

    @staticmethod
    def scorecard(state: Floats) -> Floats:
        """Return, for each trial, the total reward and the number of best arms pulled."""
        return state[_SCORECARD:].reshape(-1, 2)


@kernel
def _reset(state: Floats, parameters: Floats, rng: UInts) -> None:
    state[:] = 0.0


@kernel
def _step(state: Floats, arm: int, parameters: Floats, rng: UInts) -> tuple[float, bool]:
    count, arms, bandit = int(parameters[0]), int(parameters[1]), int(state[_BANDIT])
    best, mean = parameters[2 + bandit], parameters[2 + count + bandit * arms + arm]
    reward = mean + normal(rng)
    entry = _SCORECARD + 2 * int(state[_TRIAL])
    if _SCORECARD <= entry < len(state):
        state[entry] += reward
        state[entry + 1] += mean == best
    state[_BANDIT] = bandit + 1 if bandit + 1 < count else 0
    state[_TRIAL] += bandit + 1 == count
    return reward, False
