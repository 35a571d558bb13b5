"""MiniGrid with a map: the whole of it, or what the standard 7x7 view has shown so far."""

import gymnasium
import minigrid  # noqa: F401 (registers the levels)
import numpy as np
from gymnasium import spaces
from minigrid.core.constants import OBJECT_TO_IDX

UNSEEN, EMPTY = OBJECT_TO_IDX["unseen"], OBJECT_TO_IDX["empty"]


class Mapped(gymnasium.ObservationWrapper):
    """An observation has the `map` of (type, colour, state), `position`, `direction`, what is
    `carried`, and the `mission`."""

    def __init__(self, env, whole_map):
        super().__init__(env)
        self.whole_map, level = whole_map, env.unwrapped
        self.observation_space = spaces.Dict(
            map=spaces.Box(0, 255, (level.width, level.height, 3), np.uint8),
            position=spaces.MultiDiscrete([level.width, level.height]),
            direction=spaces.Discrete(4),
            carried=spaces.Box(0, 255, (3,), np.uint8),
            mission=env.observation_space["mission"],
        )

    def reset(self, *, seed=None, options=None):
        observation, info = self.env.reset(seed=seed, options=options)
        self.map = self.unwrapped.grid.encode()
        if not self.whole_map:
            self.map[:] = UNSEEN
            self.map[tuple(self.unwrapped.agent_pos)] = EMPTY, 0, 0
        return self.observation(observation), info

    def observation(self, observation):
        """Copy the view into the map. Its cell (3, 6) is the agent's, and shows what it carries."""
        level, view = self.unwrapped, observation["image"]
        position, seen = np.array(level.agent_pos), view[:, :, 0] != UNSEEN
        seen[3, 6] = False
        across, back = np.argwhere(seen).T[:, :, None]
        cells = position + (across - 3) * level.right_vec + (6 - back) * level.dir_vec
        inside = ((cells >= 0) & (cells < self.map.shape[:2])).all(axis=1)
        self.map = self.map.copy()
        self.map[tuple(cells[inside].T)] = view[seen][inside]
        return {
            "map": self.map,
            "position": position,
            "direction": observation["direction"],
            "carried": view[3, 6],
            "mission": observation["mission"],
        }


def make_env(level="MiniGrid-KeyCorridorS6R3-v0", whole_map=False, **options):
    return Mapped(gymnasium.make(level, **options), whole_map)
