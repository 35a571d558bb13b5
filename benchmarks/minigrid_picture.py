"""Draw the README's animation: new layouts of three levels, solved from the 7x7 view.

python benchmarks/minigrid_picture.py docs/figures/minigrid.gif
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import planrl

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.worlds import example

LEVELS = "KeyCorridorS6R3-v0", "ObstructedMaze-Full-v1", "DoorKey-16x16-v0"
TILE = 16


def frames(levels, name):
    """Yield the pictures of episode after episode. What has not been seen is dimmed."""
    env = levels.make_env(f"MiniGrid-{name}")
    agent = planrl.PlanQ(env, levels.model, seed=0).learn(5_000)
    for seed in range(10**6, 10**7):
        (observation, _), is_over = env.reset(seed=seed), False
        agent.reset()
        while not is_over:
            observation, _, terminated, truncated, _ = env.step(agent.act(observation))
            is_over = terminated or truncated
            light = np.where(observation["map"][:, :, 0].T == levels.UNSEEN, 0.3, 1.0)
            picture = env.unwrapped.get_frame(tile_size=TILE)
            dimmed = picture * np.kron(light, np.ones((TILE, TILE)))[..., None]
            yield from [np.pad(dimmed, [(0, 0), (4, 4), (0, 0)], constant_values=255)] * (
                1 + 6 * is_over
            )


if __name__ == "__main__":
    levels = example("minigrid", "levels")
    films = zip(range(260), *(frames(levels, name) for name in LEVELS), strict=False)
    first, *rest = [Image.fromarray(np.hstack(parts).astype(np.uint8)) for _, *parts in films]
    first.save(sys.argv[1], save_all=True, append_images=rest, duration=80, loop=0)
