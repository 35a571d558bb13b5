"""One operator as a Gymnasium environment, so that any outside learner can learn it."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.model import Model
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.perception import IN_PROGRESS, SUCCEEDED, look, outcome, reward_for
from planrl.domains.adapter import Env, action_range
from planrl.errors import InputError, LimitError
from planrl.planning.pddl.model import spell, undeclared

_LONGEST_APPROACH = 100_000


class OperatorEnv(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """An episode is one attempt at `operator`: +1 when its effects hold, -1 when it fails.

    `operator` is a ground one, such as ("fetch", "red"), or a schema's name. For a schema with
    parameters each episode draws the arguments, and an observation is a dict of "observation" and
    "arguments", the latter as positions in `objects`. `reset` acts by `approach(observation)`, by
    default at random, until the operator applies.
    """

    def __init__(
        self,
        env: Env,
        model: Model,
        operator: str | Sequence[str],
        approach: Callable[[Any], int] | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, model=model, operator=operator, approach=approach, _disable_deepcopy=True
        )
        gymnasium.Wrapper.__init__(self, env)
        parts = operator if isinstance(operator, tuple | list) and operator else [operator]
        self._wanted = name, *args = tuple(str(part).lower() for part in parts)
        if name not in model.operator_names:
            raise InputError(undeclared("operator", name, model.operator_names))
        operators = GroundModel(model, env).operators
        self._args = {
            index: own_args
            for index, (own_name, own_args) in enumerate(operators.task.operators)
            if own_name == name and (not args or list(own_args) == args)
        }
        if not self._args:
            raise InputError(f"the problem has no operator {spell(self._wanted)}")
        self._observer = Observer(model, operators, env)
        self._approach, self._actions = approach, action_range(env)
        self._operator = -1
        self.objects = list(model.problem.objects)
        self._open_count = len(next(iter(self._args.values()))) - len(args)
        if self._open_count:
            arguments = gymnasium.spaces.MultiDiscrete([len(self.objects)] * self._open_count)
            self.observation_space = gymnasium.spaces.Dict(
                observation=env.observation_space, arguments=arguments
            )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        # Another start may be nearer than any random walk, so the first walks are short.
        walked, longest_walk = 0, _LONGEST_APPROACH if self._approach else 1
        for _ in range(_LONGEST_APPROACH):
            if self._begin_attempt(observation):
                return self._dress(observation), {**info, "args": self._args[self._operator]}
            walked += 1
            observation, _, terminated, truncated, info = self.env.step(self._lead_on(observation))
            if terminated or truncated or walked > longest_walk:
                observation, info = self.env.reset(options=options)
                walked, longest_walk = 0, min(2 * longest_walk, _LONGEST_APPROACH)
        raise LimitError(
            f"{spell(self._wanted)} did not become applicable in {_LONGEST_APPROACH:,} steps; "
            "give an `approach` that leads to it, such as a PlanQ agent's act"
        )

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._operator < 0:
            raise gymnasium.error.ResetNeeded("call reset before step")
        observation, _, terminated, truncated, info = self.env.step(action)
        self._look(observation)
        standing = outcome(self._observer.perception, self._operator, bool(terminated))
        ended, info = standing != IN_PROGRESS, {**info, "is_success": standing == SUCCEEDED}
        return self._dress(observation), reward_for(standing), ended, truncated and not ended, info

    def _lead_on(self, observation: Any) -> int:
        if self._approach:
            return self._approach(observation)
        return self._actions[self.np_random.integers(len(self._actions))]

    def _begin_attempt(self, observation: Any) -> bool:
        self._look(observation)
        applicable = self._observer.perception.applicable.get().tolist()
        if candidates := [operator for operator in applicable if operator in self._args]:
            self._operator = candidates[self.np_random.integers(len(candidates))]
            self._positions = [self.objects.index(arg) for arg in self._args[self._operator]]
        return bool(candidates)

    def _look(self, observation: Any) -> None:
        self._observer.show(observation)
        look(self._observer.perception)

    def _dress(self, observation: Any) -> Any:
        if not self._open_count:
            return observation
        return {"observation": observation, "arguments": np.array(self._positions)}
