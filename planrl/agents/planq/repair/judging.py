"""Compares one step with what the domain predicted."""

from typing import NamedTuple

from planrl.agents.planq.symbols.graph import StateGraph
from planrl.agents.planq.transition import IDLE, AttemptResult, Ending, Transition
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS, SUCCEEDED


class Outcome(NamedTuple):
    """What a step says of the attempt that took it."""

    ended: bool = False
    achieved: bool = False
    failed: bool = False  # and exploration is no excuse
    surprised: bool = False  # it succeeded, and the atoms are not as its effects predicted
    upset: bool = False  # a change that was not predicted made the goal dearer


def judge(transition: Transition, result: AttemptResult | None, graph: StateGraph) -> Outcome:
    operator, state, next_state = transition.operator, transition.state, transition.next_state
    if operator == IDLE:
        return Outcome()
    ending = result.ending if result else None
    # Leaving a known way can end an attempt early, but is no excuse for running out of time.
    left_known_way = result is not None and result.explored and not result.searched
    is_excused = left_known_way and ending != Ending.TIMED_OUT
    if transition.status == SUCCEEDED:
        surprised = unpredicted = graph.apply(state, operator).atoms != next_state.atoms
    else:
        surprised, unpredicted = False, transition.status == IN_PROGRESS and state != next_state
    upset = unpredicted and transition.setback > 0 and not transition.won
    failed = ending not in (None, Ending.ACHIEVED, Ending.REPLACED) and not is_excused
    achieved = ending == Ending.ACHIEVED
    return Outcome(result is not None, achieved, failed, surprised, upset and not is_excused)
