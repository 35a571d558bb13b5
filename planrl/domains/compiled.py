"""Environments written as two compiled functions, which learners call with no Python between."""

import functools
import inspect
import zlib
from typing import Any

import gymnasium
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numpy.typing import ArrayLike

from planrl.arguments import check_int
from planrl.domains import simulator
from planrl.domains.canvas import Frame
from planrl.domains.simulator import Allow, Reset, Simulator, Source, Step
from planrl.domains.spaces import Flattener
from planrl.errors import InputError
from planrl.jit import Floats, isolated, resized
from planrl.jit.rng import make_rng
from planrl.jit.user_code import UserFunction, place_of

_FORMS = {
    "compiled_reset": "reset(state, parameters, rng) -> None",
    "compiled_step": "step(state, action, parameters, rng) -> (reward, terminated)",
    "compiled_mask": "mask(state, parameters, allowed) -> None",
}


class CompiledEnv(gymnasium.Env[Any, Any]):
    """A Gymnasium environment made of `reset` and `step` functions that Numba can compile.

    Agents call the two with no Python between. Both update `state` in place: an array of floats
    that holds the flattened observation, and then `hidden` more. A subclass that defines `draw`
    can render.

    Args:
        reset: reset(state, parameters, rng) writes an episode's first state.
        step: step(state, action, parameters, rng) returns the reward and `terminated`.
        observation_space: A Gymnasium space of numbers.
        actions: How many there are. They count from 0.
        parameters: Floats that the functions only read. They may be changed between calls.
        episode_limit: The step at which an episode is truncated.
        hidden: How many numbers of the state the agent does not see.
        mask: mask(state, parameters, allowed) writes 0 for each action that is forbidden.
        render_mode: None or "rgb_array".

    Raises:
        InputError: An argument is out of range, or, at first use, a function does not compile.

    Example:
        def reset(state, parameters, rng):
            state[0] = planrl.integer(rng, 5)

        def step(state, action, parameters, rng):
            state[0] = max(0, state[0] + 2 * action - 1)
            return -1.0, state[0] == 9

        env = CompiledEnv(reset, step, gymnasium.spaces.Discrete(10), actions=2)
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012 (as in the base)
    name: str | None = None
    """If set, an agent saved on a task of another name is refused."""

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
        mask: Allow | None = None,
        render_mode: str | None = None,
    ) -> None:
        if type(self).draw is CompiledEnv.draw:
            self.metadata = {"render_modes": []}
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"{type(self).__name__} cannot render in the mode {render_mode!r}")
        self.render_mode = render_mode
        self.observation_space = observation_space
        self._actions = check_int("actions", actions, least=1)
        self.action_space = gymnasium.spaces.Discrete(self._actions)
        self.parameters = resized(np.ravel(np.array(parameters, np.float64)), np.size(parameters))
        self.episode_limit = episode_limit and check_int("episode_limit", episode_limit, least=1)
        self._functions: dict[str, Any] = {"compiled_reset": reset, "compiled_step": step}
        if mask is not None:
            self._functions["compiled_mask"] = mask
        self._hidden = check_int("hidden", hidden)
        # The episode that Python plays. Agents have their own.
        self._state, self._rng = np.zeros(0), np.zeros(1, np.uint64)
        self._elapsed = 0

    def simulator(self, seed: np.random.SeedSequence) -> Simulator:
        """Return a new, independent copy for a kernel to run."""
        flattener = Flattener(self.observation_space)
        state = isolated(flattener.size + self._hidden)
        copy = Simulator(
            _CompiledSource(flattener, state, self),
            state=state,
            action_count=self._actions,
            parameters=self.parameters,
            rng=make_rng(seed),
            may_mask="compiled_mask" in self._functions,
            episode_limit=self.episode_limit or 0,
        )
        for field, function in self._functions.items():
            _install(copy, field, function)
        return copy

    def fingerprint(self) -> str:
        """Return text that changes with the parameters or the size of the state."""
        size = Flattener(self.observation_space).size + self._hidden
        return f"{self.name}, {size} numbers, parameters {zlib.crc32(self.parameters.data):08x}"

    def can_step_from(self, state: Floats) -> bool:
        """A user's `step` has its indexing checked, but one of ours trusts the space."""
        flattener = Flattener(self.observation_space)
        if len(state) != flattener.size + self._hidden:
            return False
        trusting = self._functions["compiled_step"].__module__.startswith("planrl.")
        return not trusting or flattener.read(state) in self.observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin an episode, from `options["state"]` if that is given."""
        super().reset(seed=seed)
        own = self._own
        own.source.refresh(own)
        self._state, self._elapsed = own.state, 0
        self._rng[0] = self.np_random.integers(2**63)
        simulator.reset(own)
        if options and "state" in options:
            self._begin_at(np.ravel(options["state"]))
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        own = self._begun()
        simulator.step(
            own, check_int("action", np.asarray(action).tolist(), most=self._actions - 1)
        )
        self._elapsed += 1
        truncated = self._elapsed == self.episode_limit
        return self._observation(), own.reward, own.terminated, truncated, self._info()

    def render(self) -> Any:
        return self.draw(self._begun().state) if self.render_mode else None

    def draw(self, state: Floats) -> Frame:
        """Return a picture of `state`, as rows of RGB pixels."""
        raise InputError(f"{type(self).__name__} cannot render: it has no method draw(state)")

    def __getstate__(self) -> dict[str, Any]:
        # A simulator holds addresses, so a copy of the environment makes its own.
        return {name: value for name, value in vars(self).items() if name != "_own"}

    @functools.cached_property
    def _own(self) -> Simulator:
        own = self.simulator(np.random.SeedSequence(0))
        own.rng = self._rng
        if len(self._state):
            own.state[:] = self._state
            self._state = own.state
        return own

    def _begun(self) -> Simulator:
        if not len(self._state):
            raise gymnasium.error.ResetNeeded("call reset first")
        return self._own

    def _begin_at(self, state: Floats) -> None:
        if not self.can_step_from(state):
            raise InputError(f"expected a state in {self.observation_space}, found {state}")
        self._state[:] = state
        if self._own.may_mask:
            simulator.update_mask(self._own)

    def _info(self) -> dict[str, Any]:
        own = self._own
        return {"action_mask": own.mask.entries.astype(np.int8)} if own.may_mask else {}

    def _observation(self) -> Any:
        self._own.source.flattener.check(self._state)
        return self._own.observe()


class _CompiledSource(Source):
    """Follows changes to the parameters, and to the globals that the user's functions read."""

    def __init__(self, flattener: Flattener, state: Floats, env: CompiledEnv) -> None:
        super().__init__(flattener, state)
        self._env = env

    def refresh(self, simulator: Simulator) -> None:
        for field, function in self._env._functions.items():
            installed = getattr(simulator, field)
            if isinstance(installed, UserFunction) and installed.is_stale():
                _install(simulator, field, function)
        if (parameters := self._env.parameters) is not simulator.parameters:
            if np.size(parameters) != len(simulator.parameters):
                raise InputError(
                    f"the environment is in use with {len(simulator.parameters)} parameters, "
                    f"found {np.size(parameters)}: make a new one"
                )
            simulator.parameters = np.ravel(parameters)
            self._env.parameters = simulator.parameters


def _install(target: Simulator, field: str, function: Any) -> None:
    """Compile `function` into a field, or say why Numba cannot."""
    if not inspect.isfunction(getattr(function, "py_func", function)):
        raise InputError(f"expected a plain function {_FORMS[field]}, found {function!r}")
    try:
        setattr(target, field, function)
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        raise InputError(
            f"{place_of(function)} does not compile as {_FORMS[field]}:\n{error}"
        ) from None
