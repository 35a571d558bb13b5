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
    status, ending = transition.status, result.ending if result else None
    # Leaving a known way can end an attempt early, but is no excuse for running out of time.
    left_known_way = result is not None and result.explored and not result.searched
    is_excused = left_known_way and ending != Ending.TIMED_OUT
    # A dead end fails an attempt, whether or not the operator's effects came about.
    is_dead_end = ending == Ending.DEAD_END
    if status == SUCCEEDED or (is_dead_end and graph.effects(operator).hold_in(next_state)):
        surprised = unpredicted = graph.apply(state, operator).atoms != next_state.atoms
    else:
        goes_on = status == IN_PROGRESS or is_dead_end
        surprised, unpredicted = False, goes_on and state != next_state and not is_excused
    upset = unpredicted and transition.setback > 0 and not transition.won
    failed = ending not in (None, Ending.ACHIEVED, Ending.REPLACED) and not is_excused
    return Outcome(result is not None, ending == Ending.ACHIEVED, failed, surprised, upset)
