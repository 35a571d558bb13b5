"""MiniGrid's DoorKey: skills learned on 8x8 layouts work on 16x16 ones. Needs `minigrid`."""

from pathlib import Path

import gymnasium
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX, STATE_TO_IDX
from minigrid.wrappers import FullyObsWrapper

import planrl


def make_env(size=8):
    return FullyObsWrapper(gymnasium.make(f"MiniGrid-DoorKey-{size}x{size}-v0"))


def find(observation, kind):
    """Return an object's (x, y), or None if the agent carries it or stands on it."""
    cells = np.argwhere(observation["image"][:, :, 0] == OBJECT_TO_IDX[kind])
    return tuple(cells[0].tolist()) if len(cells) else None


def label(observation):
    agent, door = find(observation, "agent"), find(observation, "door")
    truths = {
        "has-key": find(observation, "key") is None,
        "open": door is None or observation["image"][door][2] == STATE_TO_IDX["open"],
        "past-door": door is not None and agent[0] > door[0],
        "at-goal": find(observation, "goal") is None,
    }
    return {(name,) for name, holds in truths.items() if holds}


def bearing(kind):
    """See the heading, and the way to one object: exactly if it is near, and roughly if not."""

    def view(observation, args):
        x, y = agent = find(observation, "agent")
        to_x, to_y = find(observation, kind) or agent
        return observation["direction"], max(-2, min(to_x - x, 2)), max(-2, min(to_y - y, 2))

    return view


model = planrl.SymbolicModel(
    Path(__file__).with_name("domain.pddl"),
    Path(__file__).with_name("problem.pddl"),
    label=label,
    abstraction={
        "take-key": bearing("key"),
        "unlock": bearing("door"),
        "go-through": bearing("door"),
        "finish": bearing("goal"),
    },
)

if __name__ == "__main__":
    agent = planrl.PlanQ(make_env(), model, seed=0).learn(30_000)
    print(agent.report())
    for size in (8, 16):
        played = planrl.evaluate(agent, make_env(size), episodes=50, seed=1)
        print(f"{size}x{size}: {played.terminated.mean():.0%} of new layouts solved")
