"""The agent contract: advance by some steps, act greedily, and expose what was learned."""

import contextlib
import functools
import inspect
import math
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.callbacks import Callback, checked_period, says_stop, showing_progress
from planrl.agents.env_lease import ENV_IS_BUSY, STEPPING, EnvLease
from planrl.agents.knowledge import Knowledge
from planrl.agents.locks import FairLock, lock_of, locked
from planrl.agents.saving import rebuild, save, snapshot, with_resume_part
from planrl.agents.schedule import is_short, receding_total
from planrl.agents.streams import PredictStates, StatelessStream, Stream, episode_starts
from planrl.arguments import check_int
from planrl.domains.adapter import (
    Env,
    action_range,
    describe_actions,
    layers,
    make_simulator,
    numbered_actions,
    task_name,
)
from planrl.domains.batches import as_numpy, batch_size, observation_at, stack_actions
from planrl.domains.episode_log import History
from planrl.domains.mask_forms import split_batch
from planrl.domains.mask_sources import MaskSource
from planrl.domains.simulator import Simulator
from planrl.errors import InputError
from planrl.jit.rng import make_rng

# A kernel cannot see Ctrl-C, so it is left about this often.
_BURST_SECONDS = 0.02

# The latest episodes are kept, at 11 to 20 bytes each.
_KEPT_EPISODES = 10_000_000

_AGENT_IS_BUSY = (
    "the agent cannot {0} from inside its own {0}, as in a signal handler or a callback"
)


class Agent(ABC):
    """A learner in its own copy of an environment.

    One `seed` fixes agent and environment. Members of a group have one seed and different ranks:
    they draw alike from `group_seed`, and otherwise have separate random streams.

    A subclass needs no code for threads: each of its public methods holds `fair_lock`, so one
    thread at a time is inside. The user's code may call back in to act, play or save, at any point
    at which it could raise an exception. An attempt to learn from there is refused.
    """

    resume_version: ClassVar[int] = 1
    """Raise it whenever `resume_state` changes. A file's part of another version is discarded."""

    def __init_subclass__(cls) -> None:
        # A user's subclass reaches the kernels only through these methods, so it stays as written.
        if not cls.__module__.startswith("planrl."):
            return
        for name, member in list(vars(cls).items()):
            if name == "advance":
                setattr(cls, name, _stepping(member))
            elif name.startswith("_") or name in ("learn", "owning_env", "run_callback"):
                continue
            elif inspect.isfunction(member):
                setattr(cls, name, locked(member))
            elif isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(locked(member.fget)))

    def __init__(
        self,
        env: Env,
        seed: int | None,
        rank: int,
        flatten: bool = True,
        any_actions: bool = False,
    ) -> None:
        self.env = env
        self.actions = numbered_actions(env) if any_actions else action_range(env)
        self.masks = MaskSource(layers(env))
        self.seed = secrets.randbits(63) if seed is None else check_int("seed", seed, most=math.inf)
        self.rank = check_int("rank", rank)
        self.group_seed = np.random.SeedSequence(self.seed, spawn_key=(0,))
        agent_seed, env_seed = np.random.SeedSequence(self.seed, spawn_key=(1, rank)).spawn(2)
        self.rng = make_rng(agent_seed)
        self._flatten = flatten
        self.simulator = make_simulator(env, env_seed, flatten)
        self.simulator.log.keep = _KEPT_EPISODES
        self.fair_lock = FairLock(_AGENT_IS_BUSY)
        self._env_lock = _lock_with(env, self.simulator)
        self._burst_began, self._progress = 0.0, functools.partial(getattr, self.simulator, "steps")
        self._lease = EnvLease(self.simulator, self.fair_lock, self._env_lock)
        self._predict_states = PredictStates(owner=object())
        self.series_start = 0
        """The step at which a series of short calls of `learn` began, or 0 outside one."""

    @property
    def steps(self) -> int:
        """Environment steps learned from so far."""
        return self.simulator.steps

    @property
    def history(self) -> History:
        """The training episodes that have ended, exploration included: the latest ten million."""
        with self.fair_lock.held():
            return self.simulator.log.latest(_KEPT_EPISODES)

    def learn(
        self,
        steps: int,
        total: int | None = None,
        *,
        callback: Callable[[Self], object] | None = None,
        every: int = 1000,
        progress_bar: bool = False,
    ) -> Self:
        """Learn for exactly `steps` environment steps.

        Args:
            steps: How many more to take.
            total: The step at which rates have fallen linearly to zero. By default that is the end
                of a call that at least doubles the agent's steps, and rates fall slowly through a
                series of shorter calls.
            callback: Called with the agent after each `every` steps. It may act, evaluate and save.
                If it returns False, learning stops there.
            every: The steps between two such calls.
            progress_bar: Whether to draw one on standard error.

        Returns:
            The agent itself.

        Raises:
            InputError: An argument is out of range, or the environment breaks its interface.
                Whatever the environment or the callback raises comes through unchanged.
            DivergenceError: The weights have grown without bound.

        Example:
            agent.learn(100_000, callback=lambda agent: print(agent.history.returns[-10:]))
        """
        steps = check_int("steps", steps)
        # Other threads may use the agent between bursts, but the environment only afterwards.
        if callback is None and not progress_bar:
            self._env_lock.call(None, self._learn, steps, total, steps, None, None)
            return self
        every = checked_period(callback, every)
        with showing_progress(progress_bar) as show:
            self._env_lock.call(None, self._learn, steps, total, every, callback, show)
        return self

    def _learn(
        self,
        steps: int,
        total: int | None,
        every: int,
        callback: Callback | None,
        show: Callable[[float], None] | None,
    ) -> None:
        start, done, longest = self.simulator.steps, 0, 64
        end = start + steps
        total = None if total is None else check_int("total", total, least=end)
        with self._lease:
            if total is None and is_short(start, end):
                self.series_start = self.series_start or start
                total = receding_total(start, end, self.series_start)
            else:
                self.series_start = 0
            while done < steps:
                burst = min(longest, steps - done, every - done % every if callback else steps)
                self.advance(burst, total or end)
                done += burst
                if time.perf_counter() - self._burst_began > _BURST_SECONDS:
                    longest = max(1, burst // 2)
                elif burst == longest:
                    longest *= 2
                if show:
                    show(done / steps)
                if callback and not done % every and not self.run_callback(callback):
                    return
        self._check_learning(start)

    def _check_learning(self, start: int) -> None:  # noqa: B027 (most agents can always learn)
        """Raise if the call of `learn` that began at step `start` could never have worked."""

    def run_callback(self, callback: Callback) -> bool:
        """Hand the agent to the user between two calls of `advance`, and tell whether to go on."""
        return not says_stop(self._lease.pause_for(callback, self))

    @contextlib.contextmanager
    def owning_env(self) -> Iterator[None]:
        """Surround calls of `advance`.

        The episode under way goes on, unless someone else has stepped or reset the environment
        since the last time, or an exception cut a step short.
        """
        with self._lease:
            self.series_start = 0
            yield

    def simulator_of(self, env: Env, seed: np.random.SeedSequence) -> Simulator:
        """Return a simulator in which `play` is safe, or say why `env` does not suit the agent.

        While it is `in_use`, other threads wait for both the environment and the agent.
        """
        if describe_actions(env) != describe_actions(self.env):
            raise InputError(
                f"the agent's actions are {self.env.action_space}, found {env.action_space}"
            )
        simulator = make_simulator(env, seed, self._flatten)
        own, other = self.simulator.source.flattener, simulator.source.flattener
        if self._flatten and own.size != other.size:
            raise InputError(f"the agent observes {own.space}, found {other.space}")
        simulator.in_use = functools.partial(  # type: ignore[method-assign]
            self._playing, _lock_with(env, simulator), simulator.in_use
        )
        return simulator

    @contextlib.contextmanager
    def _playing(
        self, env_lock: FairLock, in_use: Callable[[], AbstractContextManager[None]]
    ) -> Iterator[None]:
        with env_lock.held(STEPPING), self.fair_lock.held("evaluate"), in_use():
            env_lock.last_user = None
            yield

    @abstractmethod
    def advance(self, steps: int, total: int) -> None:
        """Run the kernel for exactly `steps` steps, with rates scaled by 1 - self.steps / total.

        The result does not depend on how a run is cut into calls. `advance(0, 1)` only compiles.
        """

    @abstractmethod
    def act(self, observation: Any, mask: Any = None) -> Any:
        """Return the greedy action. Learns nothing. Call `reset` before each episode.

        Args:
            observation: As the environment gives it.
            mask: A 1 for each action that may be chosen and a 0 for the rest, such as
                `info["action_mask"]`. By default `observation["action_mask"]`, if there is one.

        Raises:
            InputError: The observation or the mask does not fit its space.

        Example:
            observation, reward, terminated, truncated, info = env.step(agent.act(observation))
        """

    def reset(self) -> None:
        """Say that the next observation that this thread gives to `act` begins an episode.

        An agent that runs subtasks drops the one under way. Until the first call it has to guess
        where episodes begin, and afterwards it relies on being told. The same goes for calls of
        `predict` that pass no state. A subclass that overrides this method calls it too.

        Example:
            observation, info = env.reset()
            agent.reset()
        """
        with self.fair_lock.held():
            self._predict_states.reset()

    def new_stream(self) -> Stream:
        """Return episode state of its own for one more environment: it has `reset` and `act`."""
        return StatelessStream(self.act)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Return greedy actions for one environment or for many, as Stable-Baselines3 does.

        Args:
            observation: One observation, or a batch from a vector environment.
            state: What the last call for these environments returned. With None, the episodes go
                on from this thread's last call whose state was not passed back, as with `act`.
            episode_start: For each environment, whether its observation is an episode's first.
            deterministic: Has no effect, since the policy is greedy.
            action_masks: A mask as for `act`, or one for each observation of a batch.

        Returns:
            The action, or an array with one for each environment, and the state for the next call.

        Raises:
            InputError: An argument does not fit the spaces, or the number of observations.

        Example:
            actions, state = agent.predict(observations, state, episode_start=dones)
        """
        count = batch_size(self.env.observation_space, observation)
        starts = episode_starts(episode_start, 1 if count is None else count)
        with self.fair_lock.held("predict"):
            if count is not None:
                return self._predict_batch(observation, state, starts, action_masks)
            action, state = self._predict_one(observation, state, starts, action_masks)
        return as_numpy(self.env.action_space, action), state

    def _predict_one(
        self, observation: Any, state: Any, starts: list[bool], mask: Any
    ) -> tuple[Any, Any]:
        state = self._predict_states.for_call(state, starts, self.new_stream)
        return state.streams[0].act(observation, mask), state

    def _predict_batch(
        self, batch: Any, state: Any, starts: list[bool], masks: Any
    ) -> tuple[Any, Any]:
        count = len(starts)
        if masks is None:
            masks = [None] * count
        else:
            masks = [mask for mask, _ in split_batch(masks, self.actions, count)]
        state = self._predict_states.for_call(state, starts, self.new_stream)
        actions = [
            stream.act(observation_at(self.env.observation_space, batch, index), masks[index])
            for index, stream in enumerate(state.streams)
        ]
        return stack_actions(self.env.action_space, actions), state

    @abstractmethod
    def play(self, simulator: Simulator, steps: int) -> None:
        """Act greedily in another running simulator until its episode ends, or for `steps` steps.

        It may go on into further episodes, as `continue_playing` allows.
        Neither this nor `act` changes what the agent goes on to learn.
        """

    @abstractmethod
    def knowledge(self) -> tuple[Knowledge, ...]:
        """Bring what was learned up to date and return it: the same objects on every call."""

    def on_merged(self) -> None:  # noqa: B027 (most learners derive nothing from their weights)
        """Take in what was written into `knowledge()` from outside."""

    def save(self, path: str | Path) -> None:
        """Write the agent to one file, atomically, for `planrl.load`. Learning is not disturbed.

        Args:
            path: The file, which is replaced if it exists.

        Raises:
            InputError: It cannot be written.

        Example:
            agent.save("taxi.planrl")
        """
        with self.fair_lock.held():
            save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        # Structs hold addresses, so `copy` and `multiprocessing` go the way of saving and loading.
        given = {"model": self.model} if hasattr(self, "model") else {}
        with self.fair_lock.held():
            header, arrays = snapshot(self)
            copies = {name: array.copy() for name, array in arrays.items()}
        return rebuild, (type(self), self.env, given, header, copies)

    def settings(self) -> dict[str, Any]:
        """Return the keyword arguments that rebuild the agent, as JSON: no seed, rank or code."""
        return {}

    def signature(self) -> dict[str, Any]:
        """Return, as JSON, what a saved agent must have in common with the one that loads it.

        An entry of None is not compared.
        """
        return {
            "environment": task_name(self.env),
            "actions": describe_actions(self.env),
            "observations": self.simulator.source.flattener.summary(),
        }

    def signature_for(self, saved: Arrays) -> dict[str, Any]:
        """Return the `signature` to compare with that of this saved agent."""
        return self.signature()

    def parameters(self) -> tuple[Knowledge, ...]:
        """Return the tables of `knowledge()` as they stand, for saving.

        Bringing them up to date, as SARSA does by flushing its traces, would change a run's
        rounding. So `state_dict` holds whatever is still to be added to them.
        """
        return self.knowledge()

    def state_dict(self) -> NamedArrays:
        """Return what was learned besides the tables. Every later release must read it."""
        return {}

    def upgrade(self, saved: Arrays) -> Arrays:
        """Return a snapshot's arrays in today's format, whichever release saved them.

        `saved.format` tells which. By default the episode of an older format goes on.
        """
        return with_resume_part(saved)

    def load_state_dict(self, saved: Arrays) -> None:  # noqa: B027 (as `state_dict`)
        """Take back `state_dict()`, after the tables and the simulator."""

    def resume_state(self) -> NamedArrays:
        """Return what only an exact resume needs. A later release may discard it."""
        return {}

    def resume(self, saved: Arrays) -> None:  # noqa: B027 (as `resume_state`)
        """Take back `resume_state()`, last of all. The simulator runs if its episode survived.

        It is not called for a file whose resume part is absent or of another `resume_version`.
        The agent then begins a new episode.
        """


def _lock_with(env: Env, simulator: Simulator) -> FairLock:
    """All simulators of a Python environment step one object. Compiled ones share nothing."""
    return lock_of(env.unwrapped, ENV_IS_BUSY) if simulator.in_python else FairLock(ENV_IS_BUSY)


def _stepping(advance: Callable[[Any, int, int], None]) -> Callable[[Agent, int, int], None]:
    """Make `advance` hold both locks, the environment's first, as an evaluation does."""

    def burst(agent: Agent, steps: int, total: int) -> None:
        lock, env_lock = agent.fair_lock, agent._env_lock
        try:
            # The wait for the lock is not timed, or it would shorten the bursts.
            lock.reentered, agent._burst_began = False, time.perf_counter()
            lock.progress = env_lock.progress = agent._progress
            advance(agent, steps, total)
        finally:
            lock.progress = env_lock.progress = None
        if lock.reentered:
            # A policy that was derived from the values in mid-burst is out of date by now.
            advance(agent, 0, total)

    def python_burst(agent: Agent, steps: int, total: int) -> None:
        env_lock, simulator = agent._env_lock, agent.simulator
        if env_lock.last_user is not agent.fair_lock and not simulator.source.is_as_left():
            simulator.running = False
        env_lock.last_user = agent.fair_lock
        agent.fair_lock.call(advance, burst, agent, steps, total)

    @functools.wraps(advance)
    def guarded(agent: Agent, steps: int, total: int) -> None:
        if agent.simulator.in_python:
            agent._env_lock.call(STEPPING, python_burst, agent, steps, total)
        else:
            agent.fair_lock.call(advance, burst, agent, steps, total)

    return guarded
