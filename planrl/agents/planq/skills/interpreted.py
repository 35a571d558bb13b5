"""A base for kinds of skill that are written in plain Python, and learn only while they run."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.planq.skills.interface import (
    IDLE,
    UNKNOWN,
    Attempt,
    Context,
    Learner,
    Policy,
    Quote,
    Skill,
    Transition,
    ignore_episode,
    usual_quote,
)
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.domains.actions import number_of
from planrl.errors import InputError
from planrl.jit import Bools, kernel


class InterpretedSkill(Skill):
    """The skill of one schema. A subclass sets `kind`, and has `act` at least.

    Observations and returned actions are in the environment's own forms. `args` are the names of
    the running operator's arguments.
    """

    def __init__(self, name: str, context: Context) -> None:
        self.name, self.names, self.context = name, [name], context
        self.learner = self._learner = _Learner(
            begin_episode=ignore_episode,
            choose=_choose,
            learn=_learn,
            serves=context.operators.of_schemas(self.names),
            python_choose=self._choose,
            python_learn=self._learn,
        )

    @abstractmethod
    def act(self, observation: Any, args: Args) -> Any:
        """Return the greedy action."""

    def begin_attempt(self, observation: Any, args: Args) -> None:
        """Called before the first `act` or `choose` of each attempt."""

    def cost(self, observation: Any, args: Args) -> float:
        """Return the expected cost of succeeding from here. By default the attempts tell."""
        return UNKNOWN

    def choose(self, observation: Any, args: Args, first_step: bool, progress: float) -> Any:
        """Return the action to take while learning.

        Args:
            first_step: Whether an attempt begins here, as `begin_attempt` has just been told.
            progress: The share of the planned steps that are done, for rates that decay.
        """
        return self.act(observation, args)

    def learn(self, transition: Transition, next_observation: Any, args: Args) -> None:
        """Learn from the outcome of the last `choose`, which must keep its observation if needed.

        Args:
            transition: The loop's record of the step (`interface.Transition`), which the next step
                overwrites. Its `action` is a position in `context.agent.actions`.
        """

    def policy(self, observer: Observer, final: bool) -> Policy:
        def act(operator: int, steps: int) -> int:
            args = observer.operator(operator)[1]
            if steps == 0:
                self.begin_attempt(observer.observation(), args)
            return self._numbered(self.act(observer.observation(), args), observer)

        def cost(operator: int) -> float:
            return self.cost(observer.observation(), observer.operator(operator)[1])

        return _Policy(
            act=_act,
            cost=_cost,
            quote=_quote,
            python_act=act,
            python_cost=cost,
            knows_costs=type(self).cost is not InterpretedSkill.cost,
        )

    def reground(self, renumbering: Renumbering) -> None:
        self._learner.serves = renumbering.new.of_schemas(self.names)

    def _args(self, operator: int) -> Args:
        return self.context.observer.operator(operator)[1]

    def _choose(self, operator: int, steps: int, progress: float) -> int:
        observer, args = self.context.observer, self._args(operator)
        if steps == 0:
            self.begin_attempt(observer.observation(), args)
        action = self.choose(observer.observation(), args, steps == 0, progress)
        return self._numbered(action, observer)

    def _learn(self) -> None:
        transition = self.context.transition
        self.learn(transition, self.context.observer.observation(), self._args(transition.operator))

    def _numbered(self, action: Any, observer: Observer) -> int:
        """Return an action's number. One that can have none waits with the observer's source."""
        actions, space = self.context.agent.actions, self.context.agent.env.action_space
        if actions:
            if (number := number_of(actions, action)) is not None:
                return number
        elif action is not None and (space.shape is None or space.shape == np.shape(action)):
            observer.source.given_action = action
            return 0
        raise InputError(f"the skill of {self.name} must return an action of {space}: {action!r}")


class _Policy(Policy):
    python_act: Callable[[int, int], int]
    python_cost: Callable[[int], float]
    knows_costs: bool


@kernel
def _act(policy: _Policy, attempt: Attempt) -> int:
    return policy.python_act(attempt.operator, attempt.steps)


@kernel
def _cost(policy: _Policy, operator: int, ending: int) -> float:
    return policy.python_cost(operator) if policy.knows_costs else UNKNOWN


@kernel
def _quote(policy: _Policy, operator: int, origin: int, quote: Quote) -> None:
    usual_quote(policy, operator, origin, quote)
    quote.averaged = policy.knows_costs and quote.count == 0


class _Learner(Learner):
    serves: Bools  # by operator
    python_choose: Callable[[int, int, float], int]
    python_learn: Callable[[], None]


@kernel
def _choose(learner: _Learner, attempt: Attempt, progress: float) -> int:
    return learner.python_choose(attempt.operator, attempt.steps, progress)


@kernel
def _learn(learner: _Learner, transition: Transition, attempt: Attempt) -> None:
    if transition.operator != IDLE and learner.serves[transition.operator]:
        learner.python_learn()
