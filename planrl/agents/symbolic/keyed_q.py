"""Q-values by key, for learners that discover their states: classic PlanQ and HSMQ.

Q(s, c) is the weight of extend_key(s, c), where s is a state's key and c a choice's.
"""

import numpy as np

from planrl.agents.choice import epsilon_greedy
from planrl.agents.knowledge import Estimates, move_towards, slot_of, weight_of
from planrl.jit import Floats, Ints, Struct, UInts, kernel
from planrl.jit.hashing import extend_key


class KeyedQ(Struct):
    table: Estimates
    values: Floats  # scratch

    def __init__(self, most_choices: int) -> None:
        super().__init__(table=Estimates(), values=np.zeros(most_choices))


@kernel
def best_value(q: KeyedQ, state: int, choices: Ints) -> float:
    """Return max_c Q(s, c)."""
    best = -np.inf
    for choice in choices:
        best = max(best, weight_of(q.table, extend_key(state, choice)))
    return best


@kernel
def choose(q: KeyedQ, state: int, choices: Ints, epsilon: float, rng: UInts) -> int:
    """Return the position of an epsilon-greedy choice."""
    for position, choice in enumerate(choices):
        q.values[position] = weight_of(q.table, extend_key(state, choice))
    return epsilon_greedy(q.values[: len(choices)], epsilon, rng)


@kernel
def update(q: KeyedQ, state: int, choice: int, target: float, step_size: float) -> None:
    """Q(s, c) += step_size * (target - Q(s, c))."""
    move_towards(q.table, slot_of(q.table, extend_key(state, choice)), target, step_size)
