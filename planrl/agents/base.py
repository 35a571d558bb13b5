"""The agent contract: advance by some steps, act greedily, and expose what was learned."""

import math
import secrets
import time
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.arguments import whole
from planrl.domains.adapter import Env, action_range, make_simulator, task_name
from planrl.domains.simulator import Simulator
from planrl.errors import InputError
from planrl.jit.rng import make_rng

# A kernel cannot see Ctrl-C, so it is left about this often.
_BURST_SECONDS = 0.02


class Agent(ABC):
    """A learner in its own copy of an environment.

    One `seed` fixes agent and environment. Members of a group have one seed and different ranks:
    they draw alike from `group_seed`, and otherwise have separate random streams.
    """

    def __init__(self, env: Env, seed: int | None, rank: int, flatten: bool = True) -> None:
        self.env = env
        self.actions = action_range(env)
        self.seed = secrets.randbits(63) if seed is None else whole("seed", seed, most=math.inf)
        self.rank = whole("rank", rank)
        self.group_seed = np.random.SeedSequence(self.seed, spawn_key=(0,))
        agent_seed, env_seed = np.random.SeedSequence(self.seed, spawn_key=(1, rank)).spawn(2)
        self.rng = make_rng(agent_seed)
        self._flatten = flatten
        self.simulator = make_simulator(env, env_seed, flatten)

    @property
    def steps(self) -> int:
        """Environment steps learned from so far."""
        return self.simulator.steps

    def learn(self, steps: int, total: int | None = None) -> Self:
        """Learn for exactly `steps` environment steps.

        Rates fall linearly to zero at step `total`, by default the end of this call.
        """
        end = self.steps + whole("steps", steps)
        total = end if total is None else whole("total", total, least=end)
        burst = 64
        with self.learning():
            while self.steps < end:
                started = time.perf_counter()
                self.advance(min(burst, end - self.steps), total)
                quick = time.perf_counter() - started < _BURST_SECONDS
                burst = burst * 2 if quick else max(1, burst // 2)
        return self

    def learning(self) -> AbstractContextManager[None]:
        """Surround calls of `advance`.

        The episode under way goes on, unless someone else has stepped or reset the environment
        since the last time, or an exception cut a step short.
        """
        return self.simulator.in_use()

    def simulator_of(self, env: Env, seed: np.random.SeedSequence) -> Simulator:
        """Return a simulator in which `play` is safe, or say why `env` does not suit the agent."""
        if action_range(env) != self.actions:
            raise InputError(
                f"the agent's actions are {self.env.action_space}, found {env.action_space}"
            )
        simulator = make_simulator(env, seed, self._flatten)
        own, other = self.simulator.source.flattener, simulator.source.flattener
        if self._flatten and own.size != other.size:
            raise InputError(f"the agent observes {own.space}, found {other.space}")
        return simulator

    @abstractmethod
    def advance(self, steps: int, total: int) -> None:
        """Run the kernel for exactly `steps` steps, with rates scaled by 1 - self.steps / total.

        The result does not depend on how a run is cut into calls. `advance(0, 1)` only compiles.
        """

    @abstractmethod
    def act(self, observation: Any) -> int:
        """Return the greedy action. Learns nothing, and needs no call between episodes."""

    @abstractmethod
    def play(self, simulator: Simulator, steps: int) -> None:
        """Act greedily in another running simulator until its episode ends, or for `steps` steps.

        Neither this nor `act` changes what the agent goes on to learn.
        """

    @abstractmethod
    def knowledge(self) -> tuple[Knowledge, ...]:
        """Bring what was learned up to date and return it: the same objects on every call."""

    def absorb(self) -> None:  # noqa: B027 (most learners derive nothing from their weights)
        """Take in what was written into `knowledge()` from outside."""

    def save(self, path: str | Path) -> None:
        """Write the agent to one file, atomically, for `planrl.load`. Learning is not disturbed."""
        from planrl.agents.saving import save

        save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        # Structs hold addresses, so `copy` and `multiprocessing` go the way of saving and loading.
        from planrl.agents.saving import rebuild, snapshot

        given = {"model": self.model} if hasattr(self, "model") else {}
        return rebuild, (type(self), self.env, given, *snapshot(self))

    def settings(self) -> dict[str, Any]:
        """Return the keyword arguments that rebuild the agent, as JSON: no seed, rank or code."""
        return {}

    def task(self) -> dict[str, Any]:
        """Return, as JSON, what a saved agent must have in common with the one that loads it.

        None agrees with anything.
        """
        return {
            "environment": task_name(self.env),
            "actions": f"{self.actions[0]} to {self.actions[-1]}",
            "observations": self.simulator.source.flattener.summary(),
        }

    def tables(self) -> tuple[Knowledge, ...]:
        """Return `knowledge()` for saving, without any updating that would change the run."""
        return self.knowledge()

    def memory(self) -> NamedArrays:
        """Return what a resumed run needs besides the tables, `rng` and the simulator."""
        return {}

    def recall(self, memory: Arrays) -> None:  # noqa: B027 (as `memory`)
        """Take back `memory()`, after the rest. The simulator runs only if its episode survived."""
