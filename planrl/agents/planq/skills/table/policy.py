"""The greedy policy of a table, and the costs that it quotes."""

import numpy as np

from planrl.agents.choice import best_action
from planrl.agents.keys import find
from planrl.agents.planq.skills.interface import (
    ANYWHERE,
    HERE,
    IDLE,
    UNKNOWN,
    Attempt,
    Policy,
    Quote,
)
from planrl.agents.planq.skills.table.aliasing import Aliasing, merges_states
from planrl.agents.planq.skills.table.entries import Entries, class_of, keep_useful_endings
from planrl.agents.planq.skills.table.exploration import Explorer
from planrl.agents.planq.skills.table.hooks import Views, abstract_key
from planrl.agents.planq.skills.table.routes import UNFORESEEN, Routes, lay_route
from planrl.agents.planq.skills.table.transition_model import (
    ACTION,
    FAILURE,
    NEXT_OUTCOME,
    NONE,
    SUCCESS,
    TARGET,
    has_varied,
)
from planrl.agents.planq.skills.table.values import (
    ValueFunction,
    action_value,
    cost_of_value,
)
from planrl.agents.symbolic.labelling import fingerprint
from planrl.agents.symbolic.starts import is_start
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.jit import FloatTable, Ints, IntTable, Struct, UInts, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import integer

# The scores of actions that lead to no known way.
_FAILS, _CHANGES_NOTHING = -2.0, -1.0


class LoopDetector(Struct):
    """The latest observations of the running operator, by which a loop shows."""

    observations: Ints  # keys, in a ring
    length: int
    operator: int
    may_have_ended: bool  # whether the last action has been seen to succeed

    def __init__(self, capacity: int) -> None:
        super().__init__(observations=np.zeros(capacity), operator=IDLE)


class TablePolicy(Policy):
    symbolic: SymbolicState
    views: Views
    function: ValueFunction
    entries: Entries
    aliasing: Aliasing
    explorer: Explorer
    routes: Routes
    trail: LoopDetector
    starts: IntTable  # the observations with which episodes have begun
    # By state: the one ending worth aiming for, or NONE. Empty while the values still change.
    sole_endings: Ints
    cautious_costs: FloatTable  # from `Entries.cautious_costs`; empty while the values change
    seed: int
    rng: UInts

    # The last abstract state that was looked up, so that the user's view is called once.
    operator: int
    update: int
    key: int

    def __init__(self, **fields: object) -> None:
        super().__init__(act=_act, cost=_cost, quote=_quote, rng=np.zeros(1), **fields)

    def restart(self) -> bool:
        self.trail.operator = IDLE
        return True


@kernel
def _locate(policy: TablePolicy, operator: int) -> int:
    """Return the slot of an operator's abstract state, or NONE if it has never been met."""
    if policy.operator != operator or policy.update != policy.symbolic.updates:
        policy.key = abstract_key(policy.views, policy.symbolic, operator)
        policy.operator, policy.update = operator, policy.symbolic.updates
    state = find(policy.function.model.states, policy.key)
    # The learner may have met a state since the values were worked out.
    return state if state < len(policy.function.values) else NONE


@kernel
def _act(policy: TablePolicy, attempt: Attempt) -> int:
    state = _locate(policy, attempt.operator)
    # Ties break by a hash, so that a state has one action. Where no way is known that could loop.
    knows_a_way = state != NONE and policy.function.values[state] > 0
    salt = 0 if knows_a_way else policy.symbolic.updates
    policy.rng[0] = extend_key(policy.seed ^ policy.key, salt) % 2**62
    if state == NONE:
        policy.scores[:] = 0.0
        return integer(policy.rng, len(policy.scores))
    return greedy_action(policy, attempt, state, policy.rng)


@kernel
def greedy_action(policy: TablePolicy, attempt: Attempt, state: int, rng: UInts) -> int:
    """Return the best action. With no way known, any that is not known to be of no use."""
    function, model, scores = policy.function, policy.function.model, policy.scores
    value, varies, trail = function.values[state], False, policy.trail
    for action, edge in enumerate(model.first_outcome[state]):
        varies |= has_varied(model, state, action)
        scores[action] = action_value(function, state, action)
        if scores[action] == 0.0 and edge != NONE:
            target = model.edges[edge, TARGET]
            scores[action] = _FAILS if target == FAILURE else _CHANGES_NOTHING * (target == state)
    is_aliased = value > 0 and merges_states(policy.aliasing, model.schemas[state])
    # An episode that begins like the last one is no loop.
    if trail.operator != attempt.operator or (
        trail.may_have_ended and is_start(policy.starts, fingerprint(policy.symbolic.labeller))
    ):
        trail.operator, trail.length, trail.may_have_ended = attempt.operator, 0, False
    # A loop that the values do not foresee must pass through a state whose outcomes vary.
    if is_aliased and varies and _is_looping(policy, rng):
        attempt.ending = ANYWHERE
        # Under a coarse view, an action that has seemed to do nothing may be the way out.
        for action, score in enumerate(scores):
            idle = score == _CHANGES_NOTHING and not has_varied(model, state, action)
            scores[action] = idle or 2 * score >= value
    if value > 0 and attempt.ending != ANYWHERE and lay_route(policy.routes, state, attempt.ending):
        action = int(model.edges[policy.routes.departures[state], ACTION])
    else:
        attempt.ending, action = ANYWHERE, best_action(scores, rng)
    if is_aliased:
        edge = model.first_outcome[state, action]
        while edge != NONE and model.edges[edge, TARGET] != SUCCESS:
            edge = model.edges[edge, NEXT_OUTCOME]
        trail.may_have_ended = edge != NONE
    return action


@kernel
def _is_looping(policy: TablePolicy, rng: UInts) -> bool:
    """Decide whether to leave the greedy action, the likelier the more often it has failed here.

    Where an abstraction merges unlike states, every fixed choice of actions may loop (Singh,
    Jaakkola and Jordan 1994).
    """
    trail, here = policy.trail, fingerprint(policy.symbolic.labeller)
    visits = 0
    for seen in trail.observations[: trail.length]:
        visits += seen == here
    trail.observations[trail.length % len(trail.observations)] = here
    trail.length += 1
    if visits:
        rng[0] += np.uint64(trail.length)
    return visits > 0 and integer(rng, visits + 1) > 0


@kernel
def _cost(policy: TablePolicy, operator: int, ending: int) -> float:
    state, function = _locate(policy, operator), policy.function
    if state == NONE:
        return UNKNOWN
    if function.values[state] == 0:
        for tries in function.model.tries[state]:
            if tries == 0:
                return UNKNOWN
        return np.inf
    aims = ending != ANYWHERE and lay_route(policy.routes, state, ending)
    extra = policy.routes.extra_left[state] if aims else 0.0
    return cost_of_value(function, function.values[state]) + extra


@kernel
def _quote(policy: TablePolicy, operator: int, origin: int, quote: Quote) -> None:
    if origin == HERE:
        state, cost = _locate(policy, operator), _cost(policy, operator, ANYWHERE)
    else:
        state, cost = _after_ending(policy, operator, origin, quote)
    if cost == UNKNOWN:
        quote.averaged, row = True, policy.symbolic.learned_as[operator]
        if row < len(policy.cautious_costs):
            quote.costs[0] = policy.cautious_costs[row, int(origin == ANYWHERE)]
            quote.endings[0], quote.count = UNFORESEEN, int(quote.costs[0] > 0)
        return
    if cost < np.inf and not quote.averaged:
        _list_endings(policy, state, cost, quote)
    if quote.count == 0:
        quote.endings[0], quote.costs[0], quote.count = ANYWHERE, cost, 1


@kernel
def _list_endings(policy: TablePolicy, state: int, cost: float, quote: Quote) -> None:
    is_final = len(policy.sole_endings) > 0
    # A learner that is after untried actions will not go where it aims, and the search is dear.
    if not is_final and policy.explorer.seeks_untried:
        return
    if is_final and policy.sole_endings[state] != NONE:
        quote.endings[0], quote.costs[0], quote.count = policy.sole_endings[state], cost, 1
        return
    policy.routes.quote_endings(policy.routes, state, NONE, quote)
    keep_useful_endings(policy.entries, policy.function, quote, not is_final)
    if is_final and quote.count == 1 and quote.costs[0] == cost:
        policy.sole_endings[state] = quote.endings[0]


@kernel
def _after_ending(
    policy: TablePolicy, operator: int, ending: int, quote: Quote
) -> tuple[int, float]:
    """Return a state in which the operator has begun after `ending`, and the mean cost of all."""
    entries, function = policy.entries, policy.function
    row, found, total, value = policy.symbolic.learned_as[operator], NONE, 0.0, 0.0
    own_class = class_of(entries, row) if row < len(entries.parents) else NONE
    handover = NONE if ending in (ANYWHERE, UNFORESEEN) else entries.first_handover[ending]
    while handover != NONE:
        state, count = entries.handovers.events[handover, 1], entries.handovers.own[handover, 0]
        entrant = entries.entrants[state]
        if entrant != NONE and class_of(entries, entrant) == own_class:
            quote.averaged = found != NONE
            found, total, value = state, total + count, value + count * function.values[state]
        handover = entries.next_handover[handover]
    quote.untried = found == NONE and ending != ANYWHERE
    return found, UNKNOWN if found == NONE else cost_of_value(function, value / total)
