"""Importing this module registers the built-in tasks with Gymnasium, as planrl/NAME-v0."""

from typing import Any

import gymnasium

# Name: class within planrl.domains, episode limit, and arguments. The limit is left to Gymnasium's
# wrapper, so that `max_episode_steps` can raise it. Raise a version when behaviour changes.
_UNLIMITED = {"episode_limit": None}
_TASKS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "MountainCar-v0": ("mountain_car:MountainCar", 500, _UNLIMITED),
    "Pole-v0": ("pole:Pole", 20_000, _UNLIMITED),
    "Acrobot-v0": ("acrobot:Acrobot", 600, _UNLIMITED),
    "GridLow-v0": ("grid_world:GridWorld", 10_000, {**_UNLIMITED, "stride": 2.0, "reward": 2}),
    "GridHigh-v0": ("grid_world:GridWorld", 10_000, {**_UNLIMITED, "stride": 1.0}),
    "RegionGrid-v0": ("region_grid.env:RegionGrid", 1_000, {}),
}

for name, (entry_point, limit, arguments) in _TASKS.items():
    gymnasium.register(
        f"planrl/{name}",
        f"planrl.domains.{entry_point}",
        max_episode_steps=limit,
        kwargs=dict(arguments),
    )
