"""The user's own skills: functions, or objects that also learn from the steps that they ran."""

import copy
from dataclasses import dataclass
from typing import Any

from planrl.agents.planq import transition as loop
from planrl.agents.planq.skills.interface import Context
from planrl.agents.planq.skills.interpreted import InterpretedSkill
from planrl.agents.symbolic.model import Args, Controller
from planrl.agents.symbolic.symbolic_state import FAILED, SUCCEEDED


@dataclass(frozen=True)
class Transition:
    """A step that a skill of yours took, as its `learn` gets it. It is yours to keep.

    An attempt is to the skill what an episode is to an agent: it is `terminated` when the operator
    has succeeded or failed, and `truncated` when it is stopped for another reason.

    Attributes:
        observation, action, next_observation: In the environment's own forms.
        args: The operator's arguments.
        reward: The environment's.
        cost: What the planner charges for the step: about 1 for an ordinary one.
        succeeded: The operator's effects hold.
        failed: Its invariant is false, the episode has terminated short of the goal, or no plan
            is left.
        truncated: The attempt has ended in another way.

    Example:
        def learn(self, transition):
            self.buffer.append((transition.observation, transition.action, -transition.cost))
    """

    observation: Any
    args: Args
    action: Any
    reward: float
    cost: float
    next_observation: Any
    succeeded: bool
    failed: bool
    truncated: bool

    @property
    def terminated(self) -> bool:
        """Whether no value follows `next_observation`."""
        return self.succeeded or self.failed


class UserSkill(InterpretedSkill):
    """Calls the user's controller. What that learns is the user's to save and share."""

    kind = "yours"

    def __init__(self, name: str, context: Context, controller: Controller) -> None:
        super().__init__(name, context)
        self._controller = controller
        self._explore = getattr(controller, "explore", controller)
        self._begin = getattr(controller, "begin_attempt", None)
        self._teach = getattr(controller, "learn", None)
        self._observation = self._action = None

    def act(self, observation: Any, args: Args) -> Any:
        return self._controller(observation, args)

    def begin_attempt(self, observation: Any, args: Args) -> None:
        if self._begin:
            self._begin(observation, args)

    def choose(self, observation: Any, args: Args, first_step: bool, progress: float) -> Any:
        action = self._explore(observation, args)
        if self._teach:
            # An environment may reuse its observation, and a controller its action.
            self._observation, self._action = copy.deepcopy((observation, action))
        return action

    def learn(self, transition: loop.Transition, next_observation: Any, args: Args) -> None:
        if self._teach:
            succeeded, failed = transition.status == SUCCEEDED, transition.status == FAILED
            self._teach(
                Transition(
                    self._observation,
                    args,
                    self._action,
                    transition.reward,
                    transition.cost,
                    copy.deepcopy(next_observation),
                    succeeded,
                    failed,
                    transition.ends_attempt and not (succeeded or failed),
                )
            )
