"""A base for kinds of skill that are written in plain Python, and learn only while they run."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import (
    UNKNOWN,
    Attempt,
    Context,
    Policy,
    Skill,
    SkillModel,
)
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import Transition
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.observer import Observer
from planrl.domains.actions import number_of
from planrl.errors import InputError
from planrl.jit import Floats


class InterpretedSkill(ABC):
    """The skill of one schema. A subclass sets `kind`, and has `act` at least.

    Observations and returned actions are in the environment's own forms. `args` are the names of
    the running operator's arguments. The methods from `parameters` on are as in `Skill`.
    """

    kind: str

    def __init__(self, name: str, context: Context) -> None:
        self.name, self.context = name, context

    @abstractmethod
    def act(self, observation: Any, args: Args) -> Any:
        """Return the greedy action."""

    def scores(self) -> Floats:
        """Return how the last `act` ranked the actions, or nothing if it did not."""
        return np.zeros(0)

    def begin_attempt(self, observation: Any, args: Args) -> None:  # noqa: B027 (optional)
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

    def learn(  # noqa: B027 (optional)
        self, transition: Transition, next_observation: Any, args: Args
    ) -> None:
        """Learn from the outcome of the last `choose`, which must keep its observation if needed.

        Args:
            transition: The loop's record of the step. Its `action` is a position in
                `context.agent.actions`.
        """

    def parameters(self) -> tuple[Knowledge, ...]:
        return ()

    def sync(self) -> None:  # noqa: B027 (optional)
        """Bring `parameters` up to date."""

    def state_dict(self) -> NamedArrays:
        return {}

    def load_state_dict(self, saved: Arrays) -> None:  # noqa: B027 (optional)
        """Take `state_dict` back."""

    def resume_state(self) -> NamedArrays:
        return {}

    def resume(self, saved: Arrays) -> None:  # noqa: B027 (optional)
        """Take `resume_state` back."""


class SkillAdapter(Skill):
    """Gives an `InterpretedSkill` the loop's interface, which numbers operators and actions."""

    def __init__(self, inner: InterpretedSkill) -> None:
        self.inner = inner
        self.kind, self.names, self.context = inner.kind, [inner.name], inner.context
        self._args: Args | None = None  # of the step under way, if this skill has chosen it

    def policy(self, model: SkillModel, observer: Observer) -> Policy:
        return _Policy(self.inner, observer)

    def choose(self, attempt: Attempt, progress: float) -> int:
        observer = self.context.observer
        args = observer.operator(attempt.operator)[1]
        if attempt.steps == 0:
            self.inner.begin_attempt(observer.observation(), args)
        action = self.inner.choose(observer.observation(), args, attempt.steps == 0, progress)
        number, self._args = _numbered(self.inner, action, observer), args
        return number

    def learn(self, transition: Transition, symbols: Symbols) -> None:
        args, self._args = self._args, None
        if args is not None:
            self.inner.learn(transition, self.context.observer.observation(), args)

    def begin_episode(self, symbols: Symbols, state: State) -> None:
        self._args = None  # An error may have ended the last episode in mid-step.

    def parameters(self) -> tuple[Knowledge, ...]:
        return self.inner.parameters()

    def sync(self) -> None:
        self.inner.sync()

    def state_dict(self) -> NamedArrays:
        return self.inner.state_dict()

    def load_state_dict(self, saved: Arrays) -> None:
        self.inner.load_state_dict(saved)

    def resume_state(self) -> NamedArrays:
        return self.inner.resume_state()

    def resume(self, saved: Arrays) -> SkillModel:
        self.inner.resume(saved)
        return super().resume(saved)


class _Policy(Policy):
    def __init__(self, skill: InterpretedSkill, observer: Observer) -> None:
        super().__init__(skill.context.scale.horizon)
        self._skill, self._observer = skill, observer

    def act(self, attempt: Attempt) -> int:
        skill, observer = self._skill, self._observer
        args = observer.operator(attempt.operator)[1]
        if attempt.steps == 0:
            skill.begin_attempt(observer.observation(), args)
        return _numbered(skill, skill.act(observer.observation(), args), observer)

    def scores(self) -> Floats:
        return self._skill.scores()

    def cost(self, operator: int) -> float:
        return self._skill.cost(self._observer.observation(), self._observer.operator(operator)[1])


def _numbered(skill: InterpretedSkill, action: Any, observer: Observer) -> int:
    """Return an action's number. One that can have none waits with the observer's source."""
    actions, space = skill.context.agent.actions, skill.context.agent.env.action_space
    if actions:
        if (number := number_of(actions, action)) is not None:
            return number
    elif action is not None and (space.shape is None or space.shape == np.shape(action)):
        observer.source.given_action = action
        return 0
    raise InputError(f"the skill of {skill.name} must return an action of {space}: {action!r}")
