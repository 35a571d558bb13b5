"""Families in which each ground operator is carried out on one cell of a random grid."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

import planrl
from benchmarks.random_tasks.families.grid import (
    FLOOR,
    MOVES,
    MUD,
    START_CELLS,
    WALL,
    Cell,
    Grid,
    draw_slip,
)
from benchmarks.random_tasks.task import Args, Atoms, Outcome, State


class Errands(Grid):
    """A state is a cell and a bit for each fluent atom. All atoms are false at the start."""

    skills = ("select", "view", "spatial")

    @abstractmethod
    def target(self, schema: str, args: Args) -> Cell: ...

    def draw_map(self, rng: np.random.Generator, site_count: int, atom_count: int) -> None:
        """Draw the cells, the sites, the starts, and how reliable the actions are."""
        height, width = shape = tuple(map(int, rng.integers(4, 8, 2)))
        self.cells = np.where(rng.random(shape) < 0.15, WALL, FLOOR)
        if has_mud := bool(rng.integers(2)):
            self.cells[(rng.random(shape) < 0.2) & (self.cells == FLOOR)] = MUD
        free = [tuple(map(int, cell)) for cell in rng.permutation(np.argwhere(self.cells == FLOOR))]
        self.sites = free[:site_count]
        self.starts = [cell + (0,) * atom_count for cell in free[site_count:][:START_CELLS]]
        self.sizes = [height, width] + [2] * atom_count
        self.slip, self.use_probability = draw_slip(rng), float(rng.choice([1, 1, 0.6]))
        self.is_stochastic = self.slip > 0 or self.use_probability < 1
        self.traits = {
            "height": height,
            "width": width,
            "mud": has_mud,
            "slip": self.slip,
            "use_probability": self.use_probability,
        }

    def spatial(self, schema: str) -> planrl.Spatial:
        return planrl.Spatial(self.scene, lambda state, args: [self.target(schema, args)])

    def scene(self, state: State) -> tuple[np.ndarray, Cell, None]:
        return self.cells, (int(state[0]), int(state[1])), None


class Operator(NamedTuple):
    preconditions: list[int]
    add_effect: int
    delete_effects: list[int]

    def pddl(self, name: str) -> str:
        deletes = " ".join(f"(not (p{atom}))" for atom in self.delete_effects)
        return (
            f"(:action {name} :precondition (and {_written(self.preconditions)})"
            f" :effect (and (p{self.add_effect}) {deletes}))"
        )


class Sites(Errands):
    """A random STRIPS domain. Using an operator's cell applies it, if it is applicable."""

    family = "sites"

    def __init__(self, rng: np.random.Generator) -> None:
        atom_count, operator_count = int(rng.integers(3, 6)), int(rng.integers(3, 7))
        self.draw_map(rng, operator_count, atom_count)
        self.operators = []
        for _ in range(operator_count):
            added, *others = map(int, rng.permutation(atom_count))
            needed = others[: rng.integers(0, 3)]
            deleted = [atom for atom in needed if rng.random() < 0.4]
            self.operators.append(Operator(needed, added, deleted))
        self.goal_atoms = rng.permutation(atom_count)[: rng.integers(1, 4)].tolist()
        self.schemas = [f"o{i}" for i in range(operator_count)]
        actions = "\n".join(map(Operator.pddl, self.operators, self.schemas))
        self.domain = f"(define (domain d) (:predicates {_written(range(atom_count))})\n{actions})"
        self.problem = (
            f"(define (problem p) (:domain d) (:init) (:goal (and {_written(self.goal_atoms)})))"
        )

    def use(self, state: State) -> State:
        cell, holds = state[:2], list(state[2:])
        if cell in self.sites:
            operator = self.operators[self.sites.index(cell)]
            if all(holds[atom] for atom in operator.preconditions):
                holds[operator.add_effect] = 1
                for atom in operator.delete_effects:
                    holds[atom] = 0
        return (*cell, *holds)

    def is_goal(self, state: State) -> bool:
        return all(state[2 + atom] for atom in self.goal_atoms)

    def label(self, state: State) -> Atoms:
        return {(f"p{atom}",) for atom, holds in enumerate(state[2:]) if holds}

    def target(self, schema: str, args: Args) -> Cell:
        return self.sites[self.schemas.index(schema)]


class Touch(Sites):
    """As `Sites`, but a move that ends on an operator's cell applies it, wanted or not."""

    family = "touch"
    action_count = len(MOVES)

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        del self.traits["use_probability"]
        self.is_stochastic = self.slip > 0

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        moves = super().outcomes(state, action)
        return [move._replace(next_state=self.use(move.next_state)) for move in moves]


class Lifted(Errands):
    """Keys and chests, as operators with parameters. In half the tasks a key is used up.

    The sites, and the bits of a state, are first those of the keys and then those of the chests.
    """

    family = "lifted"

    def __init__(self, rng: np.random.Generator) -> None:
        keys, chests = int(rng.integers(1, 4)), int(rng.integers(1, 4))
        self.keys, self.uses_up_keys = keys, bool(rng.integers(2))
        self.draw_map(rng, keys + chests, keys + chests)
        self.key_of_chest = [int(rng.integers(keys)) for _ in range(chests)]
        self.goal_chests = rng.permutation(chests)[: rng.integers(1, chests + 1)].tolist()
        self.objects = [f"k{i}" for i in range(keys)] + [f"c{i}" for i in range(chests)]
        self.schemas = ["take", "unlock"]
        self.domain = f"""(define (domain d) (:types key chest)
            (:predicates (has ?k - key) (open ?c - chest) (fits ?k - key ?c - chest))
            (:action take :parameters (?k - key) :precondition (not (has ?k)) :effect (has ?k))
            (:action unlock :parameters (?k - key ?c - chest)
              :precondition (and (has ?k) (fits ?k ?c) (not (open ?c)))
              :effect (and (open ?c) {"(not (has ?k))" if self.uses_up_keys else ""})))"""
        fits = " ".join(f"(fits k{key} c{chest})" for chest, key in enumerate(self.key_of_chest))
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(self.objects[:keys])} - key {" ".join(self.objects[keys:])} - chest)
            (:init {fits})
            (:goal (and {" ".join(f"(open c{chest})" for chest in self.goal_chests)})))"""

    def use(self, state: State) -> State:
        cell, holds = state[:2], list(state[2:])
        if cell in self.sites:
            site = self.sites.index(cell)
            if site < self.keys:
                holds[site] = 1
            elif not holds[site] and holds[key := self.key_of_chest[site - self.keys]]:
                holds[site], holds[key] = 1, int(not self.uses_up_keys)
        return (*cell, *holds)

    def is_goal(self, state: State) -> bool:
        return all(state[2 + self.keys + chest] for chest in self.goal_chests)

    def label(self, state: State) -> Atoms:
        return {
            ("has" if site < self.keys else "open", name)
            for site, name in enumerate(self.objects)
            if state[2 + site]
        }

    def target(self, schema: str, args: Args) -> Cell:
        return self.sites[self.objects.index(args[-1])]


def _written(atoms: Iterable[int]) -> str:
    return " ".join(f"(p{atom})" for atom in atoms)
