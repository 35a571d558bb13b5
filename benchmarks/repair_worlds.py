"""Tasks with correct domains for the repair benchmark and tests, and mistakes to make in them."""

import copy
import dataclasses
import itertools
import random
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

import planrl
from planrl.planning import Text
from planrl.planning.pddl.model import Literal
from planrl.planning.pddl.writer import write_formula

EXAMPLES = Path(__file__).parents[1] / "examples"


class Vault(gymnasium.Env):
    """Fetch a key from a corner, unlock the door in the middle wall, and cross to the far side.

    An observation is (x, y, key, door). Action 4 takes the key, or turns it with the chance `luck`.
    A move goes in a random direction with the chance `slip`.
    """

    action_space = Discrete(5)

    def __init__(self, width=15, height=9, spends_key=False, needs_key=True, slip=0.0, luck=1.0):
        self.observation_space = MultiDiscrete([width, height, 2, 2])
        self.wall, self.gap, self.size = width // 2, height // 2, (width, height)
        self.key_at, self.goal = (0, height - 1), (width - 1, 0)
        self.spends_key, self.needs_key, self.slip, self.luck = spends_key, needs_key, slip, luck
        self.fewest_steps = 2 * (height - 1) + (width - 1) + 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.key, self.door, self.steps = (0, 0), 0, 0, 0
        return (0, 0, 0, 0), {}

    def step(self, action):
        if action < 4:
            self._move(self.np_random.integers(4) if self._chance(self.slip) else action)
        elif self.cell == self.key_at and not self.door:
            self.key = 1
        elif self.cell == (self.wall - 1, self.gap) and (self.key or not self.needs_key):
            self.door |= not self._chance(1 - self.luck)
            self.key &= not (self.door and self.spends_key)
        self.steps += 1
        return (
            (*self.cell, self.key, self.door),
            -1.0,
            self.cell == self.goal,
            self.steps == 300,
            {},
        )

    def _chance(self, chance):
        return chance > 0 and self.np_random.random() < chance

    def _move(self, direction):
        dx, dy = ((0, 1), (1, 0), (0, -1), (-1, 0))[direction]
        x, y = self.cell[0] + dx, self.cell[1] + dy
        is_free = x != self.wall or (y == self.gap and self.door)
        if is_free and 0 <= x < self.size[0] and 0 <= y < self.size[1]:
            self.cell = x, y

    def label(self, seen):
        x, y, key, door = seen
        truths = {"key": key, "open": door, "inside": x > self.wall, "done": (x, y) == self.goal}
        return {(name,) for name, holds in truths.items() if holds}

    def model(self, **changes):
        """Return the model, with other bodies for some actions. None leaves one out."""
        bodies = {name: body for name, body in (VAULT_ACTIONS | changes).items() if body}
        actions = "".join(f"(:action {name} {body})" for name, body in bodies.items())
        domain = f"(define (domain vault) (:predicates (key) (open) (inside) (done)) {actions})"
        return planrl.SymbolicModel(
            Text("domain", domain),
            Text("problem", "(define (problem in) (:domain vault) (:init) (:goal (done)))"),
            self.label,
            abstraction=dict.fromkeys(bodies, lambda seen, args: seen[:2]),
        )


VAULT_ACTIONS = {
    "take": ":precondition (not (key)) :effect (key)",
    "unlock": ":precondition (and (key) (not (open))) :effect (open)",
    "enter": ":precondition (and (open) (not (inside))) :effect (inside)",
    "finish": ":precondition (inside) :effect (done)",
}

# By name: the changes to the actions, and the options of the world.
TYPICAL_MISTAKES = {
    "a missing precondition": ({"unlock": ":precondition (not (open)) :effect (open)"}, {}),
    "a missing operator": ({"take": None}, {}),
    "a missing delete": ({}, {"spends_key": True}),
    "a wrong delete": (
        {"unlock": ":precondition (and (key) (not (open))) :effect (and (open) (not (key)))"},
        {},
    ),
    "a wrong add": ({"take": ":precondition (not (key)) :effect (and (key) (open))"}, {}),
    "a shortcut that is none": ({"jump": ":effect (inside)"}, {}),
}


class DoorKey(gymnasium.Wrapper):
    """MiniGrid's DoorKey-8x8 with the example's model, reading positions and not an image.

    An observation is the heading, whether the key is carried and the door is open, and the offsets
    of the key, the door and the goal. That is ten times as fast.
    """

    def __init__(self):
        import minigrid  # noqa: F401 (it registers the levels)

        super().__init__(gymnasium.make("MiniGrid-DoorKey-8x8-v0").unwrapped)
        self.env.gen_obs = dict
        self.observation_space = gymnasium.spaces.Box(-8, 8, (9,), np.int64)

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed)
        things = {thing.type: thing for thing in self.env.grid.grid if thing}
        self.things = things["key"], things["door"], things["goal"]
        return self._observe(), {}

    def step(self, action):
        _, *outcome = self.env.step(action)
        return self._observe(), *outcome

    def _observe(self):
        env, (x, y) = self.env, self.env.agent_pos
        cells = [(x, y) if thing is env.carrying else thing.cur_pos for thing in self.things]
        offsets = [int(offset) for to_x, to_y in cells for offset in (to_x - x, to_y - y)]
        return int(env.agent_dir), int(bool(env.carrying)), int(self.things[1].is_open), *offsets

    @staticmethod
    def model():
        def label(seen):
            truths = seen[1], seen[2], seen[5] < 0, seen[7:] == (0, 0)
            names = "has-key", "open", "past-door", "at-goal"
            return {(name,) for name, holds in zip(names, truths, strict=True) if holds}

        def bearing(at):
            return lambda seen, args: (seen[0], *(max(-2, min(d, 2)) for d in seen[at : at + 2]))

        places = {"take-key": 3, "unlock": 5, "go-through": 5, "finish": 7}
        return planrl.SymbolicModel(
            EXAMPLES / "doorkey" / "domain.pddl",
            EXAMPLES / "doorkey" / "problem.pddl",
            label,
            abstraction={name: bearing(at) for name, at in places.items()},
        )


def single_mistakes(model):
    """Yield the name and the model of each way to get one part of a domain wrong.

    Each precondition, effect and operator is dropped in turn. For each operator and each predicate
    that the label may give, one false add and one false delete are drawn at random.
    """
    problem, rng = model.problem, random.Random(0)
    labelled = [p for p in problem.predicates if not _is_static(p, problem)]
    for schema in problem.schemas:

        def variant(changed, old=schema):
            return with_schemas(model, [changed if s is old else s for s in problem.schemas])

        for part, verb in (("preconditions", "need"), ("effects", "give")):
            for formula in getattr(schema, part):
                rest = tuple(other for other in getattr(schema, part) if other != formula)
                name = f"{schema.name} does not {verb} {write_formula(formula, problem)}"
                yield name, variant(schema._replace(**{part: rest}))
        for predicate, positive in itertools.product(labelled, (True, False)):
            if atoms := _other_atoms(predicate, schema, problem):
                effect = Literal(rng.choice(atoms), positive)
                name = f"{schema.name} also gives {write_formula(effect, problem)}"
                yield name, variant(schema._replace(effects=(*schema.effects, effect)))
        yield f"no {schema.name}", variant(None)


def with_schemas(model, schemas):
    model = copy.copy(model)
    model.problem = dataclasses.replace(model.problem, schemas=list(filter(None, schemas)))
    model.operator_names = sorted(schema.name for schema in model.problem.schemas)
    return model


def _is_static(predicate, problem):
    changed = {effect.atom[0] for schema in problem.schemas for effect in schema.effects}
    return predicate not in changed and any(atom[0] == predicate for atom in problem.initial)


def _other_atoms(predicate, schema, problem):
    choices = [
        [*(name for name, own in schema.parameters if own == kind), *problem.members(kind)]
        for kind in problem.predicates[predicate]
    ]
    atoms = [(predicate, *terms) for terms in itertools.product(*choices)]
    return [atom for atom in atoms if all(effect.atom != atom for effect in schema.effects)]
