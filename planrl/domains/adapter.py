"""Turns any Gymnasium environment into the simulator that kernels run."""

from typing import Any

import gymnasium
import numpy as np

from planrl.domains.compiled import CompiledEnv
from planrl.domains.simulator import Simulator
from planrl.domains.spaces import Flattener
from planrl.errors import InputError

Env = gymnasium.Env[Any, Any]


def action_range(env: Env) -> range:
    """Return the environment's actions, refusing any but discrete ones."""
    space = env.action_space
    if not isinstance(space, gymnasium.spaces.Discrete):
        raise InputError(f"expected Discrete actions, found {space}")
    return range(int(space.start), int(space.start + space.n))


def make_simulator(env: Env, seed: np.random.SeedSequence, flatten: bool = True) -> Simulator:
    """Return a simulator of `env`. Without `flatten`, a Python environment leaves `state` empty."""
    if isinstance(env, CompiledEnv):
        return env.simulator(seed)
    actions = action_range(env)
    flattener = Flattener(env.observation_space) if flatten else None
    state = np.zeros(flattener.size if flattener else 0)
    observation: Any = None
    first_seed: int | None = int(seed.generate_state(1)[0])

    def reset() -> None:
        nonlocal observation, first_seed
        observation, _ = env.reset(seed=first_seed)
        first_seed = None
        if flattener:
            flattener.write(observation, state)

    def step(action: int) -> tuple[Any, bool, bool]:
        nonlocal observation
        observation, reward, terminated, truncated, _ = env.step(actions[action])
        if flattener:
            flattener.write(observation, state)
        return reward, terminated, truncated

    return Simulator(
        lambda: observation,
        state=state,
        action_count=len(actions),
        in_python=True,
        python_reset=reset,
        python_step=step,
    )
