"""All that the loop and plan execution know of a skill, whatever its kind.

A `Skill` holds what has been learned about one or more operator schemas. A `SkillModel` is that
knowledge as it stood at one moment. A `Policy` follows one stream of observations, and holds all
that depends on the episode.

Values are exp(-cost / horizon) for the cost-to-go, times a factor that all the values of one
decision share. So a higher value is better, and a death or a dead end is worth 0.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.base import Agent
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.skills.stepping import Stepper, take_step
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import IDLE, Transition
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.domains.simulator import Simulator
from planrl.jit import Floats, entry_point

UNKNOWN = -1.0
"""In the place of a cost: the skill cannot tell. One that knows of no way says infinity."""

DEFAULT_DEADLINE = 1000
"""The steps that an attempt gets if nothing is known of its operator."""
DEADLINE_FACTOR = 5
"""An attempt is overdue once it has taken this many times what was expected of it."""


@dataclass(frozen=True)
class Values:
    """What it is worth to run one operator in one symbolic state. A skill may add its own table."""

    typical: float  # from wherever the operator usually begins
    success: float  # once its effects have come about, and nothing else has


class Option(NamedTuple):
    """An operator that could run in some symbolic state."""

    operator: int
    values: Values
    factor: float  # for the costs that its skill does not see, such as those that the PDDL declares


class CostToGo(Protocol):
    """What a skill is told about the symbolic states to which an attempt may lead."""

    symbols: Symbols
    horizon: float

    def value(self, state: State | None) -> float:
        """Return the value of a state, where nothing else is known. None stands for a death."""

    def options(self, state: State, running: int = IDLE) -> list[Option]:
        """Return what could begin in a state, and `running` if it could go on there.

        There is nothing at the goal, beyond the envelope, or in a state that has yet to be solved.
        """

    def covers(self, state: State) -> bool:
        """Tell whether a state is in the envelope or at the goal, so that its value is solved."""

    def distance(self, state: State) -> float:
        """Return what the goal costs from a state by the operators' usual costs, or infinity."""

    def measured(self, state: State, operator: int) -> Values:
        """Return an operator's values by the exits of its past attempts, and their frequencies."""


@dataclass
class Attempt:
    """One run of an operator, while it is under way."""

    operator: int
    values: Values = field(default=Values(1.0, 1.0), compare=False)
    start: State | None = None
    steps: int = 0
    cost: float = 0.0
    may_explore: bool = True

    # A skill may set these while the agent learns.
    deadline: int = DEFAULT_DEADLINE  # the attempt is cut off after this many steps
    explored: bool = False  # it has left a known way in order to try an action
    searched: bool = False  # the skill knew no way where it began


class SkillModel:
    """What a skill knew at one moment. It stays the same while the skill goes on learning."""

    work = 0
    """About how many microseconds it has taken to make and to solve, counted and not timed."""

    option_weight = 1.0
    """How many times longer than is usual it takes to solve one operator in one symbolic state."""

    is_certain = False
    """Whether each action has only ever had one outcome."""

    is_uniform = True
    """Whether most operators behave as others do, and every change is some operator's."""

    def usual_costs(self, symbols: Symbols) -> Floats | None:
        """Return each operator's cost wherever it starts, or None to measure the attempts."""
        return None


class Policy(ABC):
    """Reads one observer, and changes nothing that was learned."""

    foresees = False
    """Whether its values depend on where the operator before it ended."""

    is_cheap = False
    """Whether `value` is quick enough to ask of every option at every step."""

    def __init__(self, horizon: float) -> None:
        self.horizon = horizon

    @abstractmethod
    def act(self, attempt: Attempt) -> int:
        """Return the position of the greedy action. The attempt is new if it has taken no steps."""

    def play(self, attempt: Attempt, simulator: Simulator, most_steps: int, repeats: int) -> int:
        """Take greedy steps in compiled code until the label changes, or take none.

        After a success it may go on with the applicable operator of the same schema, up to
        `repeats` operators in all. Returns how many of them succeeded.
        """
        return 0

    def scores(self) -> Floats:
        """Return how the last `act` ranked the actions, or nothing if it did not."""
        return np.zeros(0)

    def cost(self, operator: int) -> float:
        """Return the expected cost of succeeding from the present observation, or UNKNOWN."""
        return UNKNOWN

    def solve(self, state: State, operator: int, cost_to_go: CostToGo) -> Values:
        """Value an operator in a symbolic state, where each exit is worth its cost-to-go."""
        return cost_to_go.measured(state, operator)

    def value(self, operator: int, values: Values) -> float:
        """Return the value of running the operator from the present observation."""
        cost = self.cost(operator)
        return (
            values.typical if cost == UNKNOWN else values.success * math.exp(-cost / self.horizon)
        )

    def part_for(self, symbols: Symbols, operator: int) -> Hashable:
        """Return a key that a schema's operators share if one's `Values` can serve another."""
        return None

    def situation(self) -> Hashable:
        """Return a key of all that `solve` reads from the observation."""
        return None

    def begin_episode(self) -> None:  # noqa: B027 (most policies keep nothing across attempts)
        """Forget the earlier observations."""


@dataclass(frozen=True)
class Context:
    """What a skill is built from. `observer` shows the learning agent's observations."""

    agent: Agent
    observer: Observer
    scale: CostScale
    stepper: Stepper
    # The shape that the space declares for observations, if some table is keyed by them.
    observation_shape: str | None = None

    @property
    def operators(self) -> Operators:
        """The learner's ground task, until it is ground again."""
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
    context: Context
    takes_any_schema = False  # whether `reground` may find more `names` than it was built with
    tries_every_action = False  # whether its learner does, in each state

    def model(self, explores: bool) -> SkillModel:
        """Return what is known now. One that `explores` is optimistic, and is for the learner.

        Asking for one that does not explore has no effect on learning.
        """
        return SkillModel()

    @abstractmethod
    def policy(self, model: SkillModel, observer: Observer) -> Policy:
        """Return a policy that follows `observer`, which may be on another ground task."""

    def choose(self, attempt: Attempt, progress: float) -> int:
        """Return the action to take while learning, with `progress` of the planned steps done."""
        raise NotImplementedError

    def run(self, attempt: Attempt, most_steps: int, progress: float) -> None:
        """Take one step or more. All but the last must leave the label as it is.

        Only the last becomes a `Transition`, so the skill learns from the others by itself.
        """
        entry_point(take_step)(self.context.stepper, self.choose(attempt, progress))

    def compile(self) -> None:  # noqa: B027 (a skill in plain Python has no kernels)
        """Compile the kernels that learning needs, so that no timed run waits for them."""

    def begin_episode(self, symbols: Symbols, state: State) -> None:  # noqa: B027 (few need it)
        """Take in the first observation of an episode that is learned from."""

    @abstractmethod
    def learn(self, transition: Transition, symbols: Symbols) -> None:
        """Learn from a step, whichever skill took it. Its states are those of `symbols`."""

    def discoveries(self) -> int:
        """Count its findings that may change the values, so that those are solved sooner."""
        return 0

    def reground(self, renumbering: Renumbering) -> None:  # noqa: B027 (few keep operators)
        """Carry what is kept by ground operator to the learner's new task, perhaps in mid-step."""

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
        """Return what was learned besides `parameters`. Every later release must read it."""
        return {}

    def load_state_dict(self, saved: Arrays) -> None:  # noqa: B027 (as `state_dict`)
        """Take `state_dict` back. The tables have been loaded."""

    def resume_state(self) -> NamedArrays:
        """Return what only an exact resume needs. A later release may discard it."""
        return {}

    def resume(self, saved: Arrays) -> SkillModel:
        """Take `resume_state` back, and return the model with which the learner was exploring."""
        return self.model(explores=True)

    def resume_episode(self, saved: Arrays, attempt: Attempt | None) -> None:  # noqa: B027
        """Go on with the saved episode. `attempt` is the one under way, if it is this skill's."""
