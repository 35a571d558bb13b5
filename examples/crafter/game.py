"""Crafter behind Gymnasium's interface, with a map of what its 9x7 view has shown so far."""

import crafter
import gymnasium
import numpy as np
from gymnasium import spaces

KINDS = ["unseen", *crafter.constants.materials]
KINDS += ["player", "cow", "zombie", "skeleton", "arrow", "plant", "ripe-plant"]
KIND = {name: number for number, name in enumerate(KINDS)}
ITEMS, ACHIEVEMENTS = list(crafter.constants.items), crafter.constants.achievements
HEADINGS = [(-1, 0), (1, 0), (0, -1), (0, 1)]


class Blind(crafter.Env):
    """Draws no picture at each step, which would take most of the time."""

    def _obs(self):
        return None


class Crafter(gymnasium.Env):
    """An observation holds what the game's picture shows, the position and the achievements.

    The clock stands for the picture's daylight. The game gives no reward here.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    action_space = spaces.Discrete(len(crafter.constants.actions))
    observation_space = spaces.Dict(
        map=spaces.Box(0, len(KINDS), (64, 64), np.uint8),
        position=spaces.MultiDiscrete([64, 64]),
        heading=spaces.Discrete(4),
        asleep=spaces.Discrete(2),
        clock=spaces.Discrete(10_001),
        inventory=spaces.Dict({item: spaces.Discrete(10) for item in ITEMS}),
        achievements=spaces.Dict({name: spaces.Discrete(10_001) for name in ACHIEVEMENTS}),
    )

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.game = Blind(reward=False, seed=int(self.np_random.integers(2**31)))
        self.game.reset()
        self.map = np.zeros((64, 64), np.uint8)
        self.map[tuple(self.game._player.pos)] = KIND["grass"]
        return self.observe(self.game._sem_view()), {}

    def step(self, action):
        _, reward, over, info = self.game.step(int(action))
        dead = info["discount"] == 0
        # With every achievement won, the rest of the episode could not change the score.
        is_cut = not dead and bool(over or all(info["achievements"].values()))
        return self.observe(info["semantic"]), reward, dead, is_cut, {}

    def render(self):
        return self.game.render((360, 360))

    def observe(self, semantic):
        player, world = self.game._player, self.game._world
        x, y = player.pos.tolist()
        view = slice(max(x - 4, 0), x + 5), slice(max(y - 3, 0), y + 4)
        # Zombies and arrows do not stay where they were last seen.
        self.map = np.where(self.map == KIND["zombie"], KIND["grass"], self.map)
        self.map[self.map == KIND["arrow"]] = KIND["path"]
        self.map[view] = semantic[view]
        self.map[x, y] = KIND[world[x, y][0]]
        for cell in np.argwhere(self.map[view] == KIND["plant"]) + [part.start for part in view]:
            self.map[tuple(cell)] += world[cell][1].ripe
        return {
            "map": self.map,
            "position": np.array([x, y]),
            "heading": HEADINGS.index(tuple(player.facing)),
            "asleep": int(player.sleeping),
            "clock": self.game._step,
            "inventory": dict(player.inventory),
            "achievements": dict(player.achievements),
        }


def score(achievements):
    """Return Crafter's score, and each achievement's rate, given those of each episode."""
    rates = {
        name: 100 * np.mean([done[name] > 0 for done in achievements]) for name in ACHIEVEMENTS
    }
    return float(np.expm1(np.mean(np.log1p([*rates.values()])))), rates
