"""An agent that has learned already, from which every member of a group starts."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, Header, read_archive
from planrl.agents.base import Agent
from planrl.agents.saving import restore, snapshot
from planrl.errors import InputError
from planrl.jit.rng import make_rng
from planrl.parallel.former_defaults import former_tiles
from planrl.parallel.likeness import FREE_SETTINGS


class StartingAgent:
    """A snapshot, which gives members its knowledge, its count of steps, its seed and its settings.

    The seed placed its tilings, so it must stay. Each member keeps its own random streams.

    Args:
        source: An agent, which is left as it is, or the file of one.

    Raises:
        InputError: `source` is neither, or the file cannot be read.
    """

    def __init__(self, source: Agent | str | Path) -> None:
        if isinstance(source, Agent):
            with source.fair_lock.held():
                header, arrays = copy.deepcopy(snapshot(source))
            self.name = "the agent to start from"
            self.header, self._arrays = header, Arrays(arrays, self.name)
        elif isinstance(source, str | Path):
            self.name = str(source)
            self.header, self._arrays = read_archive(Path(source).expanduser(), "agent")
        else:
            raise InputError(f"start must be an agent or the path of one, found {source!r}")
        for field, kind in {"agent": str, "seed": int, "settings": dict}.items():
            if not isinstance(self.header.get(field), kind):
                raise self._arrays.damaged(f"its header has no {field}")

    @property
    def identity(self) -> str:
        """Tells this snapshot from others: the random stream moves on with every step."""
        return self._arrays.take("rng", np.uint64, (1,)).tobytes().hex()

    def settings_for(self, kind: str | None) -> dict[str, Any]:
        """Return the keyword arguments that it was made with, if it is of the class so named."""
        return dict(self.header["settings"]) if kind == self.header["agent"] else {}

    def blank_like(self, made: Agent) -> Agent:
        """Return an agent that `fill` can fill, with the environment, rank and rates of `made`."""
        kind, settings = self.header["agent"], dict(self.header["settings"])
        if kind not in [each.__name__ for each in type(made).__mro__]:
            raise InputError(f"{self.name} is a {kind} agent, not a {type(made).__name__}")
        for name, value in (made.settings() | former_tiles(made, settings)).items():
            if name in FREE_SETTINGS and value is not None:
                settings[name] = value
            elif None not in (value, settings.get(name)) and value != settings[name]:
                raise InputError(
                    f"{self.name} learned with {name} {settings[name]}, so it cannot go on "
                    f"with {value}"
                )
        if (made.steps, made.seed, made.settings()) == (0, self.header["seed"], settings):
            return made
        agent = sibling_of(made, seed=self.header["seed"], rank=made.rank, **settings)
        agent.rng[:], agent.simulator.rng[:] = made.rng, made.simulator.rng
        return agent

    def fill(self, agent: Agent) -> None:
        """Give a blank agent what was learned. It begins a new episode."""
        streams = agent.rng, agent.simulator.rng
        own = [int(stream[0]) for stream in streams]
        header: Header = {**self.header, "settings": agent.settings(), "dynamics": None}
        restore(agent, header, self._arrays)
        for stream, state in zip(streams, own, strict=True):
            # With the steps, so that a group that goes on does not meet the same episodes again.
            stream[:] = make_rng(np.random.SeedSequence([state, agent.steps]))


def sibling_of(agent: Agent, **arguments: Any) -> Agent:
    """Return a new agent of the same class, with the same environment and model."""
    kind: Callable[..., Agent] = type(agent)
    given = {"model": agent.model} if hasattr(agent, "model") else {}
    return kind(agent.env, **arguments, **given)
