"""Bans a choice that keeps coming to nothing, so that a wrong model cannot hold the agent for ever.

A ban lasts until the map or the targets change, or until nothing else is left.
"""

from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.motion import pose_number
from planrl.agents.planq.skills.spatial.route import Route
from planrl.jit import Struct, kernel
from planrl.jit.hashing import extend_key

# To stay in place is given up once the model gives that run of tries less than this chance. No try
# counts for less than the second number, so to ask for an action twice changes no answer.
_IMPLAUSIBLE, _LEAST_STAY_CHANCE = 1e-6, 1e-4
# Moves that were expected to finish are banned once more than this many have not.
_MOST_MISSES = 5


class Futility(Struct):
    situation: int  # a key of the map and the targets
    plausibility: float  # of the present run in place
    misses: int  # in this situation: moves that might have finished, and did not

    # The last choice.
    state: int
    action: int
    stay_chance: float
    missed_state: int


@kernel
def _state(route: Route) -> int:
    return route.grid.cell * len(route.motion.poses) + pose_number(route.motion, route.grid.pose)


@kernel
def review(futility: Futility, route: Route) -> bool:
    """Judge the last choice by the state that it led to. Return whether the bans have changed."""
    situation, state = extend_key(route.grid.version, route.targets.mark), _state(route)
    if situation != futility.situation:
        futility.situation, futility.misses, futility.action = situation, 0, NONE
    has_stayed = futility.action != NONE and state == futility.state
    has_missed = futility.action != NONE and state == futility.missed_state
    chance = max(futility.stay_chance, _LEAST_STAY_CHANCE)
    futility.plausibility = futility.plausibility * chance if has_stayed else 1.0
    futility.misses += has_missed
    is_futile = futility.plausibility < _IMPLAUSIBLE
    is_futile |= has_missed and futility.misses > _MOST_MISSES
    if route.bans and (route.action == NONE or route.bans == len(route.banned)):
        route.bans = 0
    elif is_futile:
        route.banned[route.bans] = futility.state * route.motion.actions + futility.action
        route.bans += 1
    else:
        return False
    route.is_solved, futility.plausibility = False, 1.0
    return True


@kernel
def note_choice(futility: Futility, route: Route) -> None:
    futility.state, futility.action = _state(route), route.action
    if route.action != NONE:
        futility.stay_chance = route.graph.choices.stay_chances[route.choice]
        futility.missed_state = route.graph.choices.missed_states[route.choice]
