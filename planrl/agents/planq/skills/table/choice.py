"""Chooses a table's action by the values of a block, and leaves the loops of a coarse view."""

import numpy as np

from planrl.agents.choice import best_action
from planrl.agents.planq.declared import DeclaredStruct, Field
from planrl.agents.planq.skills.table.values import EXIT, Block, action_value, hope_of
from planrl.agents.symbolic.labelling import Labeller, fingerprint
from planrl.jit import Floats, Ints, UInts, kernel
from planrl.jit.rng import integer

# A loop is noticed if it recurs within this many ambiguous observations.
_TRAIL_LENGTH = 50


class Chooser(DeclaredStruct):
    """`block` has the running operator's values, and `fallback` those of states outside it."""

    labeller: Labeller
    block: Block
    fallback: Block
    scores: Floats  # by action
    trail: Ints  # the keys of the attempt's latest ambiguous observations, in a ring
    trail_length: int

    FIELDS = {  # noqa: RUF012
        "scores": Field("actions", is_saved=False),
        "trail": Field("trail"),
        "trail_length": Field(least=0),
    }

    def __init__(self, labeller: Labeller, actions: int) -> None:
        super().__init__(labeller=labeller)
        self.allocate({"actions": actions, "trail": _TRAIL_LENGTH})


@kernel(forceinline=True)
def block_for(chooser: Chooser, state: int) -> Block:
    """Return the block that knows a way from a state of the model, if either does."""
    block, place = chooser.block, state - chooser.block.dynamics.first
    return block if 0 <= place < len(block.values) and block.values[place] > 0 else chooser.fallback


@kernel
def best_known_action(chooser: Chooser, state: int, rng: UInts) -> int:
    """Return the best action. With no way known, any that is not known to be of no use."""
    block, scores = block_for(chooser, state), chooser.scores
    state -= block.dynamics.first
    is_known = 0 <= state < len(block.values)
    value = block.values[state] if is_known else 0.0
    for action in range(len(scores)):
        if value > 0:
            hope = hope_of(block, state, action)
            scores[action] = action_value(block, state, action, hope, False) / value
        else:
            scores[action] = _score_with_no_way(block, state, action) if is_known else 0.0
    if value > 0 and block.dynamics.is_ambiguous[state] and _is_looping(chooser, rng):
        # All actions with at least half the state's value tie, so one is taken at random.
        for action, score in enumerate(scores):
            scores[action] = 1.0 if score >= 0.5 else 0.0
    return best_action(scores, rng)


@kernel(forceinline=True)
def _score_with_no_way(block: Block, state: int, action: int) -> float:
    """Rank an exit last, and an action that stays below one that moves or is untried."""
    dynamics, pair = block.dynamics, state * block.dynamics.action_count + action
    if dynamics.edge_starts[pair] == dynamics.edge_starts[pair + 1]:
        return 0.0
    target = dynamics.targets[dynamics.edge_starts[pair]]
    if target == EXIT:
        return -2.0
    return -1.0 if target == state else 0.0


@kernel(forceinline=True)
def _is_looping(chooser: Chooser, rng: UInts) -> bool:
    """Decide whether to act at random, the likelier the more often this observation has recurred.

    Where an abstraction merges unlike states, every fixed choice of actions may loop (Singh,
    Jaakkola and Jordan 1994).
    """
    here, visits = fingerprint(chooser.labeller), 0
    for seen in chooser.trail[: chooser.trail_length]:
        visits += seen == here
    chooser.trail[chooser.trail_length % _TRAIL_LENGTH] = here
    chooser.trail_length += 1
    rng[0] += np.uint64(visits * chooser.trail_length)
    return visits > 0 and integer(rng, visits + 1) > 0
