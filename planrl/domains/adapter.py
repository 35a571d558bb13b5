"""Turns any Gymnasium environment into the simulator that kernels run."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from planrl.domains.compiled import CompiledEnv
from planrl.domains.simulator import Simulator, Source
from planrl.domains.spaces import Flattener
from planrl.domains.tripwire import Tripwire
from planrl.errors import InputError
from planrl.jit import UInts
from planrl.jit.rng import integer, make_rng

Env = gymnasium.Env[Any, Any]

# What `gymnasium.make` adds. They change nothing that a kernel cannot do itself.
_HARMLESS_WRAPPERS = wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit


def action_range(env: Env) -> range:
    """Return the environment's actions, refusing any but discrete ones."""
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"expected one environment, as from gymnasium.make, found {env!r}")
    space = env.action_space
    if isinstance(space, gymnasium.spaces.Discrete):
        return range(int(space.start), int(space.start) + int(space.n))
    continuous = isinstance(space, gymnasium.spaces.Box) and np.dtype(space.dtype).kind == "f"
    raise InputError(
        f"expected Discrete actions, found {'the continuous ' * continuous}{space}; "
        "a wrapper such as Gymnasium's DiscretizeAction or TransformAction can convert them"
    )


def episode_limit(env: Env) -> int | None:
    """Return the shortest limit that the environment or a wrapper declares."""
    limits = [
        layer._max_episode_steps
        for layer in _wrappers(env)
        if isinstance(layer, wrappers.TimeLimit)
    ]
    if isinstance(env.unwrapped, CompiledEnv) and env.unwrapped.episode_limit:
        limits.append(env.unwrapped.episode_limit)
    return min(limits, default=None)


def task_name(env: Env) -> str | None:
    """Return the name of a compiled environment, or the registered id without its version."""
    core = env.unwrapped
    if isinstance(core, CompiledEnv):
        return core.name
    return core.spec.name if core.spec else None


def working_wrappers(env: Env) -> list[Env]:
    """Return the wrappers that a kernel cannot do without."""
    return [layer for layer in _wrappers(env) if type(layer) not in _HARMLESS_WRAPPERS]


def _wrappers(env: Env) -> list[Env]:
    return [env, *_wrappers(env.env)] if isinstance(env, gymnasium.Wrapper) else []


def compiled_core(env: Env) -> CompiledEnv | None:
    """Return the compiled environment that does all that `env` does, if there is one."""
    core = env.unwrapped
    if not isinstance(core, CompiledEnv):
        return None
    overridden = (type(core).step, type(core).reset) != (CompiledEnv.step, CompiledEnv.reset)
    return None if overridden or working_wrappers(env) else core


def make_simulator(env: Env, seed: np.random.SeedSequence, flatten: bool = True) -> Simulator:
    """Return a simulator of `env`. Without `flatten`, a Python environment leaves `state` empty."""
    if core := compiled_core(env):
        simulator = core.simulator(seed)
        simulator.episode_limit = episode_limit(env) or 0
        return simulator
    rng = make_rng(seed)
    source = _PythonSource(env, rng, flatten)
    return Simulator(
        source,
        state=source.state,
        action_count=len(source.actions),
        rng=rng,
        in_python=True,
        python_reset=source.reset,
        python_step=source.step,
    )


def _number(reward: Any) -> float:
    """A reward that is computed from an observation is often an array of one number."""
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise InputError(f"expected a reward that is one number, found {reward!r}") from None


class _PythonSource(Source):
    """Steps the user's own object, which others may use too between two spells of learning."""

    def __init__(self, env: Env, rng: UInts, flatten: bool) -> None:
        self.actions = action_range(env)
        flattener = Flattener(env.observation_space if flatten else gymnasium.spaces.Tuple(()))
        super().__init__(flattener, np.zeros(flattener.size))
        self._write = flattener.writer(self.state) if flatten else lambda observation: None
        self._env, self._rng = env, rng
        self._observation: Any = None
        self._seeded = False
        self._tripwires: list[Tripwire] = []

    def observe(self) -> Any:
        return self._observation

    def reset(self) -> None:
        seed = None if self._seeded else integer(self._rng, 2**31)
        self._observation, _ = self._env.reset(seed=seed)
        self._seeded = True
        self._write(self._observation)

    def step(self, action: int) -> tuple[float, bool, bool]:
        self._observation, reward, terminated, truncated, _ = self._env.step(self.actions[action])
        self._write(self._observation)
        return _number(reward), terminated, truncated

    def claim(self) -> bool:
        undisturbed = True
        while self._tripwires:
            tripwire = self._tripwires.pop()
            tripwire.lift()
            undisturbed &= not tripwire.tripped
        # An evaluation with a fixed seed must not make the episodes after it repeat.
        self._seeded &= undisturbed
        return undisturbed

    def release(self) -> None:
        self._tripwires += [Tripwire(self._env.unwrapped, name) for name in ("step", "reset")]
