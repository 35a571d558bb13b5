"""The five benchmark tasks of Grounds (2007), each with the settings that it is run with."""

from __future__ import annotations

import dataclasses
import itertools
import math
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planrl.errors import InputError

# The command line lists these tasks in its help, which must not wait for Numba.
if TYPE_CHECKING:
    from planrl.agents.sarsa import Sarsa
    from planrl.domains.adapter import Env


@dataclass(frozen=True, kw_only=True)
class Preset:
    """An environment, a learner for it, and how often and how much a group of them should send.

    Example:
        agent = TASKS["mountain-car"].changed(alpha=0.2).agent(seed=0).learn(90_000)
    """

    domain: str  # module:class, within planrl.domains
    reward: int = 1
    rising_reward: int = 2  # the reward under which values rise from zero
    falling_reward: int = 1
    episode_limit: int
    stride: float | None = None  # grid worlds only
    map: str | Path | None = None

    features: dict[str, Any]  # the arguments of TileCoder
    alpha: float
    epsilon: float = 0.1
    gamma: float = 0.99
    lambda_: float = 0.9
    initial_weight: float = 0.0

    steps: int  # a budget in which one agent learns the task
    period: int
    message_size: int

    def changed(self, **settings: Any) -> Preset:
        """Return a copy with other settings. Those that are None stay as they were."""
        given = {name: value for name, value in settings.items() if value is not None}
        if "map" in given and self.stride is None:
            raise InputError("only the grid worlds take a map")
        return dataclasses.replace(self, **given)

    def env(self) -> Env:
        """Make the environment. Any number of agents can share it."""
        module, name = self.domain.split(":")
        make = getattr(import_module(f"planrl.domains.{module}"), name)
        grid = {} if self.stride is None else {"map": self.map, "stride": self.stride}
        env: Env = make(reward=self.reward, episode_limit=self.episode_limit, **grid)
        return env

    def agent(self, seed: int | None = None, rank: int = 0, env: Env | None = None) -> Sarsa:
        """Make a learner, in `env` if one has been made already."""
        from planrl.agents.sarsa import Sarsa
        from planrl.agents.tiles import TileCoder

        return Sarsa(
            env or self.env(),
            seed,
            rank=rank,
            features=TileCoder(**self.features),
            alpha=self.alpha,
            epsilon=self.epsilon,
            gamma=self.gamma,
            lambda_=self.lambda_,
            initial_weight=self.initial_weight,
        )


TASKS = {
    "mountain-car": Preset(
        domain="mountain_car:MountainCar",
        episode_limit=500,
        features={"tiles": 9, "tilings": 10},
        alpha=0.5,
        initial_weight=1e-4,
        steps=90_000,
        period=100,
        message_size=128,
    ),
    "pole": Preset(
        domain="pole:Pole",
        rising_reward=1,
        falling_reward=2,
        episode_limit=20_000,
        features={
            "low": [-2.4, -2, -math.radians(12), -2],
            "high": [2.4, 2, math.radians(12), 2],
            "tiles": [4, 4, 8, 4],
            "tilings": 4,
        },
        alpha=0.25,
        epsilon=0.2,
        lambda_=0.5,
        steps=2_000_000,
        period=200,
        message_size=64,
    ),
    "acrobot": Preset(
        domain="acrobot:Acrobot",
        episode_limit=600,
        features={"tiles": 8, "tilings": 3, "subsets": list(itertools.combinations(range(4), 3))},
        alpha=0.1,
        gamma=1.0,
        steps=100_000,
        period=100,
        message_size=256,
    ),
    "grid-low": Preset(
        domain="grid_world:GridWorld",
        reward=2,
        episode_limit=10_000,
        stride=2.0,
        features={"tiles": 30, "tilings": 1},
        alpha=0.2,
        initial_weight=1e-8,
        steps=1_000_000,
        period=1_000,
        message_size=128,
    ),
    "grid-high": Preset(
        domain="grid_world:GridWorld",
        episode_limit=10_000,
        stride=1.0,
        features={"tiles": 64, "tilings": 1},
        alpha=0.2,
        gamma=1.0,
        lambda_=0.95,
        steps=10_000_000,
        period=2_500,
        message_size=512,
    ),
}
