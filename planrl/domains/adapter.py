"""Turns any Gymnasium environment into the simulator that kernels run."""

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec

from planrl.domains.actions import Actions, actions_of, why_unnumbered
from planrl.domains.compiled import CompiledEnv
from planrl.domains.external_use import ExternalUseDetector
from planrl.domains.mask_forms import entries_of
from planrl.domains.mask_sources import MaskSource
from planrl.domains.masks import Mask
from planrl.domains.simulator import Simulator, Source
from planrl.domains.spaces import Flattener
from planrl.domains.stand_in import StandIn
from planrl.errors import InputError
from planrl.jit import UInts
from planrl.jit.rng import integer, make_rng

Env = gymnasium.Env[Any, Any]

# What `gymnasium.make` adds. They change nothing that a kernel cannot do itself.
_HARMLESS_WRAPPERS = wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit

_BOOLEANS = bool, np.bool_


def numbered_actions(env: Env) -> Actions:
    """Return the environment's actions if they are discrete, and otherwise an empty range."""
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"expected one environment, as from gymnasium.make, found {env!r}")
    for name in "action_space", "observation_space":
        if not isinstance(getattr(env, name, None), gymnasium.Space):
            raise InputError(f"{type(env).__name__} needs an {name} from gymnasium.spaces")
    return actions_of(env.action_space)


def describe_actions(env: Env) -> str:
    """Return the text by which a saved agent knows its action space."""
    actions = numbered_actions(env)
    is_plain = isinstance(actions, range) and actions
    return f"{actions[0]} to {actions[-1]}" if is_plain else str(env.action_space)


def action_range(env: Env) -> Actions:
    """Return the environment's actions, refusing any but discrete ones."""
    if actions := numbered_actions(env):
        return actions
    raise why_unnumbered(env.action_space)


def episode_limit(env: Env) -> int | None:
    """Return the shortest limit that the environment or a wrapper declares."""
    limits = [_steps_allowed(layer) for layer in _time_limits(env)]
    if isinstance(env.unwrapped, CompiledEnv) and env.unwrapped.episode_limit:
        limits.append(env.unwrapped.episode_limit)
    return min(limits, default=None)


def _steps_allowed(time_limit: wrappers.TimeLimit[Any, Any]) -> int:
    """A TimeLimit tells its limit only in `spec`, and only round an environment that has one."""
    stand_in: Env = gymnasium.Env()
    stand_in.spec = EnvSpec("StandIn")
    twin: Any = copy.copy(time_limit)
    gymnasium.Wrapper.__init__(twin, stand_in)
    return int(twin.spec.max_episode_steps)


def task_name(env: Env) -> str | None:
    """Return the name of a compiled environment, or the registered id without its version."""
    core = env.unwrapped
    if isinstance(core, CompiledEnv | StandIn):
        return core.name
    return core.spec.name if core.spec else None


def working_wrappers(env: Env) -> list[Env]:
    """Return the wrappers that a kernel cannot do without."""
    return [
        layer
        for layer in layers(env)[:-1]
        if type(layer) not in _HARMLESS_WRAPPERS or patched(layer)
    ]


def layers(env: Env) -> list[Env]:
    """Return the wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def patched(layer: Env) -> bool:
    """Whether this very object has been given another `step` or `reset` than its class has."""
    return not vars(layer).keys().isdisjoint(["step", "reset"])


def _time_limits(env: Env) -> list[wrappers.TimeLimit[Any, Any]]:
    return [layer for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]


def compiled_core(env: Env) -> CompiledEnv | None:
    """Return the compiled environment that does all that `env` does, if there is one."""
    core = env.unwrapped
    if not isinstance(core, CompiledEnv):
        return None
    overridden = (type(core).step, type(core).reset) != (CompiledEnv.step, CompiledEnv.reset)
    in_python = overridden or patched(core) or hasattr(core, "action_masks")
    return None if in_python or working_wrappers(env) else core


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
        mask=source.mask,
        may_mask=True,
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


def _flag(name: str, flag: Any) -> bool:
    """A list, a dict or text would count as true whatever it holds."""
    value = flag.item() if hasattr(flag, "item") and np.shape(flag) in [(), (1,)] else flag
    if value is None or (isinstance(value, int | float) and value in (0, 1)):
        return bool(value)
    raise InputError(
        f"expected True or False for {name}, found {flag!r}; "
        "step returns (observation, reward, terminated, truncated, info)"
    )


class _PythonSource(Source):
    """Steps the user's own object, which others may use too between two calls of `learn`."""

    def __init__(self, env: Env, rng: UInts, flatten: bool) -> None:
        self.actions = numbered_actions(env)
        flattener = Flattener(env.observation_space if flatten else gymnasium.spaces.Tuple(()))
        super().__init__(flattener, np.zeros(flattener.size))
        self._write = flattener.writer(self.state) if flatten else lambda observation: None
        self._env, self._rng = env, rng
        self._observation: Any = None
        self._seeded, self._has_numbers = False, bool(self.actions)
        self.mask, self._always_looks = Mask(len(self.actions)), True
        self._mask_entries, self._has_no_parts = self.mask.entries, isinstance(self.actions, range)
        self._masks = MaskSource(layers(env))
        self._detector = ExternalUseDetector(env.unwrapped, _time_limits(env))

    def observe(self) -> Any:
        return self._observation

    def reset(self) -> None:
        seed = None if self._seeded else integer(self._rng, 2**31)
        result = self._env.reset(seed=seed)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise InputError(f"expected reset to return (observation, info), found {result!r}")
        self._observation, self._seeded = result[0], True
        self._write(self._observation)
        self._read_mask(result[1])

    def step(self, action: int) -> tuple[float, bool, bool]:
        detector, step = self._detector, self._env.step
        action = self.actions[action] if self._has_numbers else self.given_action
        result = detector.study(step, action) if detector.steps_to_study else step(action)
        try:
            self._observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise InputError(
                "expected step to return (observation, reward, terminated, truncated, info), "
                f"found {result!r}"
            ) from None
        self._write(self._observation)
        if type(terminated) not in _BOOLEANS or type(truncated) not in _BOOLEANS:
            terminated, truncated = _flag("terminated", terminated), _flag("truncated", truncated)
        may_hold_mask = self._always_looks or type(info) is not dict or "action_mask" in info
        if may_hold_mask and not terminated:
            self._read_mask(info)
        return reward if type(reward) is float else _number(reward), terminated, truncated

    def _read_mask(self, info: Any) -> None:
        mask = self._masks.after_step(self._observation, info) if self._has_numbers else None
        entries = self._mask_entries
        if mask is not None:
            fits = self._has_no_parts and type(mask) is np.ndarray and mask.shape == entries.shape
            entries[...] = mask if fits else entries_of(mask, self.actions)
        self.mask.is_given = mask is not None
        self._always_looks = mask is not None or not self._masks.is_only_in_info

    def is_as_left(self) -> bool:
        undisturbed = self._detector.finds_as_left()
        # An evaluation with a fixed seed must not make the episodes after it repeat.
        self._seeded &= undisturbed
        return undisturbed

    def leave(self) -> None:
        self._detector.leave()

    def reseed(self) -> None:
        self._seeded = False
