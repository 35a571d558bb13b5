"""The Q-learning agent: a table in a loop over an environment."""

import math
from typing import Any

import numpy as np

from planrl.agents import q_table
from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.argmax_cache import ArgmaxCache
from planrl.agents.flat import FlatAgent
from planrl.agents.hyperparameters import MOST_WEIGHTS
from planrl.agents.knowledge import Knowledge
from planrl.agents.q_table import EXACT, QTable, QValues
from planrl.agents.saved_fields import fields, load_totals
from planrl.domains.adapter import Env
from planrl.domains.spaces import Flattener
from planrl.errors import InputError
from planrl.jit import Ints, entry_point, isolated


class QLearning(FlatAgent):
    """Q-learning with a table of the observations, which must be discrete.

    Args:
        env: Where to learn.
        seed: Fixes agent and environment.
        rank: The agent's place in its group.
        alpha: The first step size. By default each value has its own, which shrinks with noise.
        epsilon: The first rate of random actions, by default 1. While rewards are centred it is
            0.2, and they are held for a while.
        gamma: The discount. By default 0.995, or less where a later goal is seen to pay less.
        initial_weight: Every value at first. By default rewards are centred instead, unless both
            `alpha` and `epsilon` are given.

    Raises:
        InputError: A setting is out of range, or the observations or actions are not discrete.

    Example:
        agent = QLearning(gymnasium.make("Taxi-v4"), seed=0).learn(200_000)
    """

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        rank: int = 0,
        alpha: float | None = None,
        epsilon: float | None = None,
        gamma: float | None = None,
        initial_weight: float | None = None,
    ) -> None:
        given = {
            "alpha": alpha,
            "epsilon": epsilon,
            "gamma": gamma,
            "initial_weight": initial_weight,
        }
        super().__init__(env, seed, rank, given, alpha=1.0, epsilon=1.0)
        low, extents = _ranges(self.simulator.source.flattener)
        actions = len(self.actions)
        size = math.prod(extents.astype(np.float64).tolist()) * actions
        keyed = size > MOST_WEIGHTS
        estimates = QValues(None if keyed else int(size), self.rates.initial_weight)
        self._learner: QTable = QTable(
            isolated(actions),
            act=q_table.act,
            estimates=estimates,
            cache=ArgmaxCache(np.zeros(0) if keyed else estimates.weights, actions),
            keyed=keyed,
            low=low,
            extents=extents,
            action_count=actions,
            rng=self.rng,
            alpha=self.rates.alpha,
            adapts=alpha is None,
            epsilon=self.rates.epsilon,
            holds_actions=epsilon is None,
            centring=self.centring,
            discount=self.discount,
        )

    def _run_kernel(self, steps: int, total: int) -> None:
        entry_point(q_table.learn)(self._learner, self.simulator, steps, total)

    def _policy(self, of_format_1: bool) -> Any:
        return q_table.act_as_in_format_1 if of_format_1 else q_table.act

    def knowledge(self) -> tuple[Knowledge, ...]:
        return (self._learner.estimates,)

    def state_dict(self) -> NamedArrays:
        values = self._learner.estimates
        slots = np.flatnonzero(values.reversals)
        own: NamedArrays = {"reversed": values.keys_of(slots), "reversals": values.reversals[slots]}
        own |= in_folder("legality", values.predictor.state_dict(values))
        return super().state_dict() | own

    def load_state_dict(self, saved: Arrays) -> None:
        super().load_state_dict(saved)
        values = self._learner.estimates
        values.predictor.load_state_dict(values, saved.within("legality"))
        if self._learner.adapts:
            keys = saved.take("reversed", np.int64, (None,), None if values.keyed else len(values))
            slots = values.slots_of(keys)
            values.reversals[slots] = saved.take("reversals", np.float64, slots.shape)

    def resume_state(self) -> NamedArrays:
        return fields(self._learner, "steps_to_hold held_action")

    def resume(self, saved: Arrays) -> None:
        if "held_action" in saved:  # Format 1 held no actions.
            load_totals(self._learner, "steps_to_hold", saved)
            held = saved.take("held_action", np.int64, below=len(self.actions))
            self._learner.held_action = held.item()


def _ranges(space: Flattener) -> tuple[Ints, Ints]:
    """Return each column's least value, and how many it takes."""
    if not space.discrete.all():
        raise InputError(
            f"Q-learning needs discrete observations, found {space.space}; "
            "Sarsa takes continuous ones"
        )
    low, high = np.clip([space.low, space.high], -EXACT, EXACT).astype(np.int64)
    return low, high - low + 1
