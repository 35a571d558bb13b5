"""All that the loop knows of whatever learns or repairs the PDDL domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.transition import AttemptResult, Transition
from planrl.planning.pddl.model import Problem


@dataclass(frozen=True)
class Repair:
    """One change to the domain. Two are equal if they make the same change.

    Attributes:
        kind: "missing precondition", "wrong effect", "missing effect" or "missing operator".
        operator: The name of the schema that it changes or adds.
        pddl: The condition or the effect, over the schema's parameters; or the whole new action.
        evidence: What had been seen when the repair was made.
        keeps_skill: Whether the operator goes on with the skill that it had, or learns afresh.
    """

    kind: str
    operator: str
    pddl: str
    evidence: str = field(default="", compare=False)
    keeps_skill: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.operator}: {self.kind} {' '.join(self.pddl.split())}: {self.evidence}"


class Domain(NamedTuple):
    """A problem to plan with from now on.

    A schema whose entry in `versions` has changed is learned afresh. `names` get the first places
    among the schemas, though their schemas may come later.
    """

    problem: Problem
    versions: Mapping[str, str]
    names: Sequence[str] = ()


class Experiment(NamedTuple):
    """What to run in the place of the plan's next operator."""

    operator: int  # or IDLE, to take the actions that `wander` gives
    may_explore: bool = True


class DomainLearner:
    """Gets transitions, and returns domains. This base class keeps the domain as it was given."""

    repairs: tuple[Repair, ...] = ()
    """The changes to the given domain that are in force, for the report."""

    most_idle_steps = 50
    """After this many steps in a row with no operator to run, the loop begins a new episode."""

    def begin_episode(self, has_plan: bool) -> None:
        """Take in an episode's first observation. `has_plan` is as for `observe`."""

    def observe(
        self, transition: Transition, result: AttemptResult | None, symbols: Symbols, has_plan: bool
    ) -> None:
        """Take in a step that changed the label or the goal, or that ended an attempt.

        Its states are those of `symbols`. `has_plan` is false if there has been no plan since the
        goal was set, which a mere dead end is not.
        """

    def review(self) -> Domain | None:
        """Return a better domain, if there is one. It is asked before each attempt or idle step."""
        return None

    def experiment(self, operator: int) -> Experiment | None:
        """Return what to run in the place of `operator`. It is asked just after `review`."""
        return None

    def wander(self) -> int | None:
        """Return the position of the action to take while no operator runs, or None for any."""
        return None

    def check_planned_since(self, step: int) -> None:
        """Raise UnsolvableError or LimitError if there has been no plan since `step`."""

    def parameters(self) -> tuple[Knowledge, ...]:
        return ()

    def on_merged(self) -> Domain | None:
        """Take in what was written into `parameters`, and return the domain if that changes it."""
        return None

    def state_dict(self) -> NamedArrays:
        return {}

    def load_domain(self, saved: Arrays) -> Domain | None:
        """Return the saved agent's domain, if it differs. The tables have been loaded."""
        return None

    def load_state_dict(self, saved: Arrays, same_task: bool) -> None:
        """Take `state_dict` back, once the agent is on the saved domain."""

    def resume_state(self) -> NamedArrays:
        return {}

    def resume(self, saved: Arrays) -> None:
        """Take `resume_state` back."""
