"""All that plan execution knows of a skill, whatever its kind.

A `Skill` serves one or more operator schemas. It has one `Learner`, which acts while the agent
learns, and makes a `Policy` for each greedy actor. Both are structs whose methods a kind of skill
sets to its own kernels, so only the kinds that a model uses are compiled. `InterpretedSkill` does
that for kinds that are written in plain Python. Costs are counted as `cost_scale` says.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.base import Agent
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.constants import Constants
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.jit import COMPILED, Floats, Ints, Struct, kernel

IDLE = -1
"""In the place of an operator: the goal holds, or no plan reaches it."""

UNKNOWN = -1.0
"""In the place of a cost: the skill cannot tell. One that knows of no way says infinity."""

# An ending is a way in which an operator can succeed, by the skill's own numbering from 0.
ANYWHERE, HERE = -1, -2
_MOST_ENDINGS = 64


class Attempt(Struct):
    """One operator's run, from being chosen until it ends or is replaced."""

    operator: int
    steps: int
    cost: float  # so far
    waste: float  # the part of that since it stopped exploring, which a failure would have wasted
    ending: int  # the one to aim for, or ANYWHERE
    may_explore: bool  # if not, a learner is to take the best way that it knows

    # A learner may set these when it chooses an action.
    deadline: int  # the attempt is cut off after this many steps
    exploring: bool  # the action is a trial, and so the operator is not to blame for its outcome
    searching: bool  # the skill knows no way from here
    began_searching: bool  # nor did it where the attempt began


class Transition(Struct):
    """One step, judged. The labeller and the observer already show the observation after it.

    Users' own skills get a copy in their own terms, which is `planrl.Transition`.
    """

    operator: int  # the one that ran
    action: int  # its number
    penalty: float  # minus the reward
    cost: float
    status: int  # INTERRUPTED if the episode was won by other means
    terminated: bool
    won: bool  # the episode terminated at the goal
    broke_plan: bool  # it changed atoms on which the rest of the plan relied
    dropped: bool  # the plan has turned to another operator, though this one could have gone on
    last: bool  # the attempt has ended, for whatever reason


class Quote(Struct):
    """A skill's estimate of an operator's cost for each ending that it can aim for, cheapest first.

    The plan search asks for one from an origin: the present state, or another operator's ending.
    """

    endings: Ints
    costs: Floats
    count: int  # 0 stands for the operator's usual cost, and any ending
    averaged: bool  # the start is not known exactly, so the true cost may be far higher
    untried: bool  # the operator has never begun after that ending
    work: int  # the nodes that were searched to find all this

    def __init__(self) -> None:
        super().__init__(endings=np.zeros(_MOST_ENDINGS), costs=np.zeros(_MOST_ENDINGS))


class Policy(Struct):
    """Acts greedily on what its observer shows, and changes nothing that was learned.

    act(attempt): the action.
    cost(operator, ending): the expected cost from here to that ending, or UNKNOWN.
    quote(operator, origin, quote): fill in an empty quote, for a start from HERE, from an ending
        of this skill, or from ANYWHERE.
    """

    act: Annotated[Callable[[Self, Attempt], int], COMPILED]
    cost: Annotated[Callable[[Self, int, int], float], COMPILED]
    quote: Annotated[Callable[[Self, int, int, Quote], None], COMPILED]
    scores: Floats  # by action, as `act` last ranked them; empty if it does not

    def restart(self) -> bool:
        """Forget any earlier observations, or return False to have a new policy made."""
        return True


class Learner(Struct):
    """Chooses the actions while the agent learns, and sees every step, whichever skill took it.

    begin_episode(attempt): called once the first operator is chosen.
    choose(attempt, progress): the action, when `progress` of the planned steps are done.
    learn(transition, attempt): `attempt` is the one that takes the next step.
    """

    begin_episode: Annotated[Callable[[Self, Attempt], None], COMPILED]
    choose: Annotated[Callable[[Self, Attempt, float], int], COMPILED]
    learn: Annotated[Callable[[Self, Transition, Attempt], None], COMPILED]
    discoveries: int  # counts what it has found out that may change the best plan


@dataclass(frozen=True)
class Context:
    """What a skill is built from. `observer` and `transition` show the learning agent's step."""

    agent: Agent
    observer: Observer
    transition: Transition
    scale: CostScale
    constants: Constants

    @property
    def operators(self) -> Operators:
        """The learner's ground task, until it regrounds."""
        return self.observer.operators


@dataclass(frozen=True)
class Variables:
    """What a schema has selected, by name."""

    kept: tuple[str, ...]
    continuous: tuple[str, ...]  # actions move them, but no table can hold their values


class Skill(ABC):
    """Carries out the operators of the schemas `names`."""

    kind: str  # a word for the report
    names: list[str]
    learner: Learner
    takes_any_schema = False  # whether `reground` may find more `names` than it was built with

    @abstractmethod
    def policy(self, observer: Observer, final: bool) -> Policy:
        """Return a policy for `observer`. A `final` one is used only until more is learned.

        Its observer may be on another task than the learner's: see `SymbolicState.learned_as`.
        """

    def usual_costs(self, final: bool) -> tuple[Floats, Ints] | None:
        """Return by ground operator its cost wherever it starts, or UNKNOWN; and its cost class.

        A class is named by one of its operators. With None, the attempts are measured instead.
        """
        return None

    def reground(self, renumbering: Renumbering) -> None:  # noqa: B027 (few keep operators)
        """Carry what is kept by ground operator to the learner's new task, perhaps in mid-step.

        `names` has any new schemas already. A policy that is not `final` must go on working.
        """

    def parameters(self) -> tuple[Knowledge, ...]:
        """Return the tables that are saved, and shared in a group."""
        return ()

    def sync(self) -> None:  # noqa: B027 (most tables are always up to date)
        """Bring `parameters` up to date, so that others may read and write them."""

    def on_merged(self) -> None:  # noqa: B027 (most skills derive nothing from their tables)
        """Take in what was written into `parameters` from outside."""

    def aliasing_example(self, name: str) -> str | None:
        """Return None, unless the schema's view is known to hide something. Then say where."""
        return None

    def variables(self, name: str) -> Variables | None:
        """Return None, unless the skill selects the schema's variables."""
        return None

    def never_recurs(self, name: str) -> bool:
        """Whether the schema hardly ever meets a state twice, and so cannot learn."""
        return False

    def mean_tries(self, name: str) -> float:
        """Return how often each action was tried in the schema's states, or 0 if it cannot tell."""
        return 0.0

    def lessons(self) -> Iterable[str]:
        """Say what was learned, in sentences that a person can check."""
        return ()

    def state_dict(self) -> NamedArrays:
        """Return what a resumed run needs besides `parameters`."""
        return {}

    def load_state_dict(self, saved: Arrays, same_task: bool, running: Attempt | None) -> None:
        """Take `state_dict` back.

        Operators have their old numbers only in the `same_task`. `running` is the attempt under
        way if the saved episode goes on.
        """
        return


@kernel
def usual_quote(policy: Policy, operator: int, origin: int, quote: Quote) -> None:
    """The `quote` of a skill that cannot choose where it ends."""
    cost = policy.cost(policy, operator, ANYWHERE) if origin == HERE else UNKNOWN
    if cost != UNKNOWN:
        quote.endings[0], quote.costs[0], quote.count = ANYWHERE, cost, 1


@kernel
def ignore_episode(learner: Learner, attempt: Attempt) -> None:
    """The `begin_episode` of a skill that needs no word of it."""
