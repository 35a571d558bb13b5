"""What the loop tells learners: a `Transition` for a step, an `AttemptResult` for an attempt."""

from enum import IntEnum
from typing import NamedTuple

from planrl.agents.planq.symbols.graph import State

IDLE = -1
"""In the place of an operator: the goal holds, or no plan reaches it."""


class Ending(IntEnum):
    """How an attempt ended."""

    ACHIEVED = 0
    BROKE = 1  # its invariant, by default its preconditions, became false
    TERMINATED = 2  # the episode did
    DEAD_END = 3  # no plan is left
    TIMED_OUT = 4  # it ran past its deadline, or the episode's
    REPLACED = 5  # the goal changed or was won by other means, or another operator became better


class Transition(NamedTuple):
    """One step. The observer already shows the observation after it.

    Users' own skills get it in their own terms, as `planrl.Transition`.
    """

    operator: int  # the one that ran, or IDLE
    action: int  # its position in the agent's actions
    reward: float
    cost: float  # in ordinary steps
    state: State  # the symbolic state before the step
    next_state: State
    status: int  # of the operator: IN_PROGRESS, SUCCEEDED, FAILED or INTERRUPTED
    terminated: bool
    won: bool  # the episode terminated at the goal
    # How much more the goal costs now than the operator's effects were expected to leave, counting
    # the operator as done if it goes on. It is infinite after a death and in a dead end.
    setback: float
    ends_attempt: bool


class AttemptResult(NamedTuple):
    """One run of an operator, from being chosen until it ended or was replaced."""

    operator: int
    ending: Ending
    steps: int
    cost: float
    start: State | None  # None if the task has been ground again since
    end: State
    setback: float  # as in its last `Transition`
    rest: float  # the cost-to-go that its effects were expected to leave
    explored: bool  # it left a known way in order to try an action, which excuses a failure
    searched: bool = False  # its skill knew no way where it began, and so had none to leave
