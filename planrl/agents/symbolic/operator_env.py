"""One operator as a Gymnasium environment, so that any outside learner can learn it."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.model import Args, Controller, Model
from planrl.agents.symbolic.sampling import ActionSampler
from planrl.agents.symbolic.symbolic_state import (
    FAILED,
    IN_PROGRESS,
    SUCCEEDED,
    begin_attempt,
    outcome,
    reached_goal,
    reward_for,
    update_symbolic_state,
)
from planrl.domains.adapter import Env, layers
from planrl.domains.mask_sources import KEY, MaskSource
from planrl.errors import InputError, LimitError
from planrl.planning.pddl.model import to_pddl, undeclared

_LONGEST_APPROACH = 100_000


class OperatorEnv(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """An episode is one attempt at an operator: +1 when its effects hold, and -1 when it fails.

    An attempt is truncated if the inner episode is won by other means. A mask that is part of the
    inner observation is also in `info["action_mask"]`.

    Args:
        env: The whole task, with any action space.
        model: A model of it that has a problem file.
        operator: A ground one, such as ("fetch", "red"), or a schema's name. For a schema with
            parameters each episode draws the arguments, and an observation is a dict of
            "observation" and "arguments", the latter as positions in `objects`.
        approach: `reset` acts by `approach(observation)` until the operator applies. By default
            it acts at random, within the mask. Where `QLearning` takes the action space, a random
            action that is allowed also replaces one of `approach` that is masked.

    Raises:
        InputError: The problem has no such operator.
        LimitError: From `reset`, if the operator does not become applicable.

    Example:
        observation, info = planrl.OperatorEnv(env, model, ("fetch", "red")).reset(seed=0)
    """

    def __init__(
        self,
        env: Env,
        model: Model,
        operator: str | Sequence[str],
        approach: Callable[[Any], Any] | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, model=model, operator=operator, approach=approach, _disable_deepcopy=True
        )
        gymnasium.Wrapper.__init__(self, env)
        parts = operator if isinstance(operator, tuple | list) and operator else [operator]
        self._wanted = name, *args = tuple(str(part).lower() for part in parts)
        if name not in model.operator_names:
            raise InputError(undeclared("operator", name, model.operator_names))
        if model.objects_from_label:
            raise InputError("OperatorEnv numbers the objects, and so needs a problem file")
        self._observer = GroundModel(model, env).observer()
        example = next(filter(self._is_wanted, range(len(self._observer.operators.schemas))), None)
        if example is None:
            raise InputError(f"the problem has no operator {to_pddl(self._wanted)}")
        self._approach, self._sampler = approach, ActionSampler(env.action_space)
        self._masks = MaskSource(layers(env))
        self.objects = list(model.problem.objects)
        self._positions = {name: position for position, name in enumerate(self.objects)}
        self._free_parameters = len(self._observer.operator(example)[1]) - len(args)
        if self._free_parameters:
            arguments = gymnasium.spaces.MultiDiscrete([len(self.objects)] * self._free_parameters)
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
                info = self._info(observation, info, args=self._args())
                return self._with_arguments(observation, self._args()), info
            walked += 1
            observation, _, terminated, truncated, info = self.env.step(
                self._approach_action(observation, info)
            )
            if terminated or truncated or walked > longest_walk:
                observation, info = self.env.reset(options=options)
                walked, longest_walk = 0, min(2 * longest_walk, _LONGEST_APPROACH)
        raise LimitError(
            f"{to_pddl(self._wanted)} did not become applicable in {_LONGEST_APPROACH:,} steps; "
            "give an `approach` that leads to it, such as a PlanQ agent's act"
        )

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        symbolic = self._observer.symbolic
        if symbolic.running < 0:
            raise gymnasium.error.ResetNeeded("call reset before step")
        observation, _, terminated, truncated, info = self.env.step(action)
        self._update_state(observation)
        status = outcome(symbolic, symbolic.running, bool(terminated))
        if status == FAILED and terminated and reached_goal(symbolic):
            status, truncated = IN_PROGRESS, True
        ended = status != IN_PROGRESS
        info = self._info(observation, info, is_success=status == SUCCEEDED)
        return (
            self._with_arguments(observation, self._args()),
            reward_for(status),
            ended,
            truncated and not ended,
            info,
        )

    def as_skill(self, policy: Callable[[Any], Any]) -> Controller:
        """Return an entry for `SymbolicModel(skills=...)`.

        Args:
            policy: A function from this environment's observations to actions.

        Example:
            skills = {"fetch": fetching.as_skill(lambda seen: learner.predict(seen)[0])}
        """
        return lambda observation, args: policy(self._with_arguments(observation, args))

    def _approach_action(self, observation: Any, info: dict[str, Any]) -> Any:
        mask = self._masks.after_step(observation, info)
        if self._approach:
            action = self._approach(observation)
            if not self._sampler.forbids(mask, action):
                return action
        return self._sampler.draw_allowed(int(self.np_random.integers(2**62)), mask)

    def _info(self, observation: Any, info: dict[str, Any], **own: Any) -> dict[str, Any]:
        # Learners would not find a mask that `_with_arguments` has put one level down.
        mask = self._masks.observed(observation)
        return ({} if mask is None else {KEY: mask}) | info | own

    def _begin_attempt(self, observation: Any) -> bool:
        self._update_state(observation)
        applicable = self._observer.symbolic.applicable.get().tolist()
        if candidates := list(filter(self._is_wanted, applicable)):
            begin_attempt(
                self._observer.symbolic, candidates[self.np_random.integers(len(candidates))]
            )
        return bool(candidates)

    def _is_wanted(self, operator: int) -> bool:
        name, args = self._observer.operator(operator)
        return self._wanted in ((name,), (name, *args))

    def _args(self) -> Args:
        return self._observer.operator(self._observer.symbolic.running)[1]

    def _update_state(self, observation: Any) -> None:
        self._observer.show(observation)
        update_symbolic_state(self._observer.symbolic)

    def _with_arguments(self, observation: Any, args: Args) -> Any:
        if not self._free_parameters:
            return observation
        return {
            "observation": observation,
            "arguments": np.array([self._positions[arg] for arg in args]),
        }
