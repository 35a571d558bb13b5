"""Environments written as two compiled functions, which learners call with no Python between."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from planrl.domains import simulator
from planrl.domains.simulator import Reset, Simulator, Step
from planrl.domains.spaces import Flattener
from planrl.jit.rng import make_rng


class CompiledEnv(gymnasium.Env[Any, Any]):
    """A Gymnasium environment made of `reset` and `step` functions that Numba can compile.

    The state is an array of floats: the observation, then `hidden` more. `parameters` are floats
    that the functions only read.
    """

    def __init__(
        self,
        reset: Reset,
        step: Step,
        observation_space: gymnasium.Space[Any],
        actions: int,
        *,
        parameters: ArrayLike = (),
        episode_limit: int | None = None,
        hidden: int = 0,
    ) -> None:
        self.observation_space = observation_space
        self.action_space = gymnasium.spaces.Discrete(actions)
        self.parameters = np.array(parameters, np.float64).ravel()
        self.episode_limit = episode_limit
        self._functions = reset, step
        self._actions = actions
        self._hidden = hidden

    def simulator(self, seed: np.random.SeedSequence) -> Simulator:
        """Return a new, independent copy for a kernel to run."""
        flattener = Flattener(self.observation_space)
        state = np.zeros(flattener.size + self._hidden)
        return Simulator(
            lambda: flattener.read(state),
            state=state,
            action_count=self._actions,
            parameters=self.parameters,
            rng=make_rng(seed),
            episode_limit=self.episode_limit or 0,
            compiled_reset=self._functions[0],
            compiled_step=self._functions[1],
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._running = self.simulator(np.random.SeedSequence(int(self.np_random.integers(2**63))))
        simulator.reset(self._running)
        return self._running.observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        running = self._running
        simulator.step(running, int(action))
        truncated = not running.running and not running.terminated
        return running.observe(), running.reward, running.terminated, truncated, {}
