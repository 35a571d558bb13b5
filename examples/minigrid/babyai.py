"""A model of BabyAI's GoToLocal and PutNextLocal, which reads their structured instructions."""

from pathlib import Path

import gymnasium
import mapping
import numpy as np
from levels import EMPTY, UNSEEN, kind_of, scene, survey
from minigrid.core.constants import DIR_TO_VEC
from scipy.ndimage import binary_dilation

import planrl


class Instructed(gymnasium.ObservationWrapper):
    """Adds the goal: to face a kind of thing, or to have one next to another."""

    def observation(self, observation):
        parts = vars(self.unwrapped.instrs)
        things = [parts[name] for name in ("desc", "desc_move", "desc_fixed") if name in parts]
        kinds = [f"{thing.color}-{thing.type}" for thing in things]
        return observation | {"goal": ("facing" if len(kinds) == 1 else "next-to", *kinds)}


def make_env(level="BabyAI-PutNextLocal-v0", whole_map=False):
    return Instructed(mapping.make_env(level, whole_map))


def label(observation):
    kinds = {cell: kind_of(thing) for cell, thing in survey(observation).things.items()}
    ahead = tuple(observation["position"] + DIR_TO_VEC[observation["direction"]])
    carried = observation["carried"]
    atoms = {("hands-free",) if carried[0] == EMPTY else ("holding", kind_of(carried))}
    atoms |= {("seen", kind) for kind in kinds.values()}
    atoms |= {("facing", kinds[ahead])} if ahead in kinds else set()
    for (x, y), kind in kinds.items():
        sides = [(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)]
        atoms |= {("next-to", kind, kinds[side]) for side in sides if side in kinds}
    return atoms


def of_kind(observation, args):
    return survey(observation).cells.get(args[0], [])


def empty(observation, args):
    return observation["map"][:, :, 0] == EMPTY


def unseen(observation, args):
    return (observation["map"][:, :, 0] == UNSEEN) & binary_dilation(empty(observation, args))


def beside_other(observation, args):
    other = np.zeros(observation["map"].shape[:2], bool)
    for cell in of_kind(observation, args[1:]):
        other[cell] = True
    return binary_dilation(other) & empty(observation, args)


TARGETS = {
    "look-for": unseen,
    "face": of_kind,
    "take": of_kind,
    "put-down": empty,
    "put-next-to": beside_other,
}
model = planrl.SymbolicModel(
    Path(__file__).with_name("babyai.pddl"),
    label=label,
    goal=lambda observation: {observation["goal"]},
    abstraction={name: planrl.Spatial(scene, targets) for name, targets in TARGETS.items()},
)

if __name__ == "__main__":
    agent = planrl.PlanQ(make_env(), model, seed=0).learn(5_000)
    print(f"{np.mean(planrl.evaluate(agent, episodes=200).returns > 0):.0%} of missions done")
