"""What the default learner and the thesis' have in common, and all that `PlanQ` knows of either."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.attempts import Attempts
from planrl.agents.planq.skills.interface import Skill
from planrl.agents.streams import Stream
from planrl.agents.symbolic.observer import Observer
from planrl.domains.simulator import Simulator
from planrl.jit import Bools, Floats


@dataclass
class PlanningEffort:
    """The plans that were made while learning, and the time of the slowest."""

    plans: int = 0
    slowest_seconds: float = 0.0

    def note(self, plans: int, started: float) -> None:
        """Count plans whose making began at this `time.perf_counter()`."""
        self.plans += plans
        self.slowest_seconds = max(self.slowest_seconds, time.perf_counter() - started)


class Actor(Stream):
    """Acts greedily on one stream of observations. It stays valid while the agent learns more."""

    @abstractmethod
    def play(self, simulator: Simulator, steps: int) -> None:
        """Act in a simulator until its episode ends, or for `steps` steps."""

    @abstractmethod
    def values(self, observation: Any) -> Floats:
        """Return the scores by which `act` would choose here, without disturbing the stream."""

    @abstractmethod
    def plan(self, observation: Any) -> list[str]:
        """Return the operators that `act` would run from here, without disturbing the stream."""


class Engine(ABC):
    """Owns all that learns. Actors read it, and change none of it."""

    observer: Observer
    skills: list[Skill]
    attempts: Attempts
    effort: PlanningEffort

    @abstractmethod
    def advance(self, steps: int, total: int) -> None:
        """Learn for exactly `steps` steps."""

    @abstractmethod
    def new_actor(self) -> Actor:
        """Return an actor with no past."""

    @abstractmethod
    def costs(self) -> Floats:
        """Return what each ground operator usually costs."""

    @abstractmethod
    def distrusted(self) -> Bools:
        """Tell by ground operator whether it is expected to fail."""

    def flickering(self) -> dict[str, int]:
        """Return the predicates whose atoms flicker, with how often each was ignored."""
        return {}

    def parameters(self) -> tuple[Knowledge, ...]:
        return tuple(table for skill in self.skills for table in skill.parameters())

    @abstractmethod
    def on_merged(self) -> None:
        """Take in what was written into `parameters` from outside."""

    @abstractmethod
    def state_dict(self) -> NamedArrays:
        """Return what was learned besides `parameters`."""

    @abstractmethod
    def load_state_dict(self, saved: Arrays) -> None:
        """Take `state_dict` back."""

    @abstractmethod
    def resume_state(self) -> NamedArrays:
        """Return what only an exact resume needs."""

    @abstractmethod
    def resume(self, saved: Arrays) -> None:
        """Take `resume_state` back, or else end the simulator's episode."""

    @abstractmethod
    def upgrade(self, saved: Arrays) -> Arrays:
        """Return a snapshot's arrays in today's format."""
