"""A point that moves noisily through nine rooms. One tile-coded skill passes every door."""

from pathlib import Path

import gymnasium
import numpy as np

import planrl

MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
# A door is the middle third of the wall between two unit squares.
DOORS = [{"r00", "r10"}, {"r10", "r20"}, {"r01", "r11"}, {"r02", "r12"}, {"r12", "r22"},
         {"r00", "r01"}, {"r11", "r12"}, {"r20", "r21"}, {"r21", "r22"}]  # fmt: skip


def room(x, y):
    return f"r{int(np.floor(x))}{int(np.floor(y))}"


class Rooms(gymnasium.Env):
    """An observation is the position, and the middle of the room to reach."""

    observation_space = gymnasium.spaces.Box(0, 3, (4,), np.float64)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        start, target = (divmod(n, 3) for n in self.np_random.choice(9, 2, replace=False))
        self.position, self.target = start + self.np_random.random(2), np.add(target, 0.5)
        return np.append(self.position, self.target), {}

    def step(self, action):
        moved = self.position + 0.1 * MOVES[action] + self.np_random.normal(0, 0.02, 2)
        rooms = {room(*self.position), room(*moved)}
        if len(rooms) == 1 or (rooms in DOORS and np.any(abs(moved % 1 - 0.5) < 1 / 6)):
            self.position = moved
        arrived = room(*self.position) == room(*self.target)
        return np.append(self.position, self.target), -1.0, arrived, False, {}


def make_env():
    return gymnasium.wrappers.TimeLimit(Rooms(), 200)


def from_door(observation, args):
    """Return the position relative to the door, and the way that the door faces."""
    here, there = (np.array([int(name[1]), int(name[2])]) + 0.5 for name in args)
    return *(observation[:2] - (here + there) / 2), *(there - here)


model = planrl.SymbolicModel(
    Path(__file__).with_name("domain.pddl"),
    Path(__file__).with_name("problem.pddl"),
    label=lambda observation: {("in", room(*observation[:2]))},
    goal=lambda observation: {("in", room(*observation[2:]))},
    abstraction={
        "go": planrl.Tiled(from_door, planrl.TileCoder([-1] * 4, [1] * 4, tiles=[9, 9, 3, 3]))
    },
)

if __name__ == "__main__":
    agent = planrl.PlanQ(make_env(), model, seed=0).learn(30_000)
    print(agent.report())
    played = planrl.evaluate(agent, episodes=200)
    print(f"{played.terminated.mean():.0%} of trips arrive, in {played.mean_length:.1f} steps")
