"""Leads the learner to a trial of an action, where that is cheaper than its operator's best way."""

import numpy as np

from planrl.agents.knowledge import Estimates
from planrl.agents.planq.skills.spatial.experience import MotionExperience
from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.models import EXPLORING
from planrl.agents.planq.skills.spatial.novelty import MotionNovelty, note_miss
from planrl.agents.planq.skills.spatial.route import Route, follow, prepare
from planrl.agents.planq.skills.spatial.search import steps_to_pay
from planrl.agents.planq.skills.spatial.targets import Clearing
from planrl.jit import Struct, kernel

# What a known way costs beyond this is mostly risk, which no trial is likely to remove.
_DEAREST_TRIAL_STEPS = 50


class MapExplorer(Struct):
    """A search for trials may cover the map, so each that finds none doubles the wait for the next.

    The wait is at most a step for each node searched, so that new kinds of cell are still noticed.
    """

    route: Route
    wait: int
    due_in: int
    is_under_way: bool

    def __init__(self, like: Route, experience: MotionExperience) -> None:
        novelty = MotionNovelty(experience=experience, misses=Estimates())
        # It clears no way, since a cleared cell would no longer be the kind that it wanted to try.
        parts = like.grid, like.models, Clearing()
        super().__init__(
            route=Route(*parts, novelty=novelty, wants_trials=True, is_wary=True, is_anytime=True)
        )


@kernel
def explore(explorer: MapExplorer, known_cost: float) -> int:
    """Return the next action towards a trial, or NONE."""
    route, explorer.due_in = explorer.route, explorer.due_in - 1
    if explorer.due_in > 0:
        return NONE
    if explorer.is_under_way and route.grid_version != route.grid.version:
        note_miss(route.novelty, route.trial_key)
    prepare(route, EXPLORING)
    if known_cost < np.inf:
        known_cost = min(known_cost, _DEAREST_TRIAL_STEPS * route.motion.step_cost)
    was_solved, route.most_cost = route.is_solved, known_cost
    follow(route)
    is_worth_it = route.action != NONE and (was_solved or route.cost < known_cost)
    explorer.is_under_way = route.is_solved = (
        is_worth_it and not route.graph.choices.is_trial[route.choice]
    )
    explorer.wait = 0 if is_worth_it else min(2 * explorer.wait + 1, route.graph.expanded.count)
    explorer.due_in = 0 if explorer.is_under_way else max(explorer.wait, steps_to_pay(route))
    return route.action if is_worth_it else NONE
