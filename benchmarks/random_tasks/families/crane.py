"""Crates stacked by a gantry crane, whose cheap grip may drop a crate on the way."""

from itertools import pairwise

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task

LEFT, RIGHT, HOOK, CLAMP = range(4)
EMPTY, HOOKED, CLAMPED = range(3)
CRATES = 3
BAYS = 3
# A crate's variable is what supports it: a crate, the floor of a bay, or the crane.
SUPPORT_NAMES = (*(f"c{i}" for i in range(CRATES)), *(f"b{i}" for i in range(BAYS)))
HELD = len(SUPPORT_NAMES)
START_LAYOUTS = 4


class Crane(Task):
    """A state is the crane's position on its rail, its grip, and the support of each crate.

    The goal is one tower in a given order, in any bay. `HOOK` and `CLAMP` both lift the top crate
    of the bay below, or set down the crate that is held. Hooking is cheap, but a hooked crate may
    fall on each bay that it is carried to, at that bay's cost of damage. Clamping is dear and
    safe. The PDDL speaks of neither the position nor the kind of grip.
    """

    family = "crane"
    action_count = CLAMP + 1
    is_stochastic = True
    domain = """(define (domain d) (:types crate bay - support)
        (:predicates (on ?c - crate ?s - support) (clear ?s - support) (holding ?c - crate) (empty))
        (:action lift :parameters (?c - crate ?s - support)
          :precondition (and (empty) (on ?c ?s) (clear ?c))
          :effect (and (holding ?c) (clear ?s) (not (empty)) (not (on ?c ?s)) (not (clear ?c))))
        (:action set-down :parameters (?c - crate ?s - support)
          :precondition (and (holding ?c) (clear ?s))
          :effect (and (on ?c ?s) (clear ?c) (empty) (not (holding ?c)) (not (clear ?s)))))"""

    def __init__(self, rng: np.random.Generator) -> None:
        self.length = BAYS + int(rng.integers(2))
        # Each bay lies at one position. The rail's ends are bays, and any gap is between them.
        self.bays = [0, int(rng.integers(1, self.length - 1)), self.length - 1]
        self.segment_costs: list[int] = rng.integers(1, 4, self.length - 1).tolist()
        self.damage_costs: list[int] = rng.integers(2, 21, BAYS).tolist()
        self.clamp_costs: list[int] = rng.integers(2, 8, CRATES).tolist()
        self.fall_probabilities: list[float] = rng.choice([0.15, 0.3, 0.5], CRATES).tolist()
        self.tower: list[int] = rng.permutation(CRATES).tolist()  # From the top down.
        layouts = dict.fromkeys(self._draw_start(rng) for _ in range(START_LAYOUTS))
        self.starts = [state for state in layouts if not self.is_goal(state)]
        self.sizes = [self.length, CLAMPED + 1] + [HELD + 1] * CRATES
        self.schemas = ["lift", "set-down"]
        self.traits = {
            "length": self.length,
            "max_damage_cost": max(self.damage_costs),
            "max_fall_probability": max(self.fall_probabilities),
        }
        goals = " ".join(f"(on c{upper} c{lower})" for upper, lower in pairwise(self.tower))
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(SUPPORT_NAMES[:CRATES])} - crate
              {" ".join(SUPPORT_NAMES[CRATES:])} - bay)
            (:init) (:goal (and {goals})))"""

    def _draw_start(self, rng: np.random.Generator) -> State:
        supports = [HELD] * CRATES
        for crate in rng.permutation(CRATES):
            supports[crate] = _top(tuple(supports), int(rng.integers(BAYS)))
        return int(rng.integers(self.length)), EMPTY, *supports

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        if action in (LEFT, RIGHT):
            return self._travel(state, state[0] + (1 if action == RIGHT else -1))
        position, grip, supports = state[0], state[1], state[2:]
        if position not in self.bays:
            return [Outcome(1.0, state, 1.0)]
        if grip != EMPTY:
            return [Outcome(1.0, self._released(state), 1.0)]
        crate = _top(supports, self.bays.index(position))
        if crate >= CRATES:
            return [Outcome(1.0, state, 1.0)]
        lifted = (*supports[:crate], HELD, *supports[crate + 1 :])
        if action == HOOK:
            return [Outcome(1.0, (position, HOOKED, *lifted), 1.0)]
        return [Outcome(1.0, (position, CLAMPED, *lifted), float(self.clamp_costs[crate]))]

    def _travel(self, state: State, position: int) -> list[Outcome]:
        if not 0 <= position < self.length:
            return [Outcome(1.0, state, 1.0)]
        moved, cost = (position, *state[1:]), float(self.segment_costs[min(state[0], position)])
        if state[1] != HOOKED or position not in self.bays:
            return [Outcome(1.0, moved, cost)]
        risk = self.fall_probabilities[state[2:].index(HELD)]
        damage_cost = self.damage_costs[self.bays.index(position)]
        return [
            Outcome(1 - risk, moved, cost),
            Outcome(risk, self._released(moved), cost + damage_cost),
        ]

    def _released(self, state: State) -> State:
        position, supports = state[0], state[2:]
        top = _top(supports, self.bays.index(position))
        return position, EMPTY, *(top if support == HELD else support for support in supports)

    def is_goal(self, state: State) -> bool:
        return all(state[2 + upper] == lower for upper, lower in pairwise(self.tower))

    def label(self, state: State) -> Atoms:
        supports = tuple(map(int, state[2:]))
        atoms: Atoms = {("clear", SUPPORT_NAMES[_top(supports, bay)]) for bay in range(BAYS)}
        for crate, support in enumerate(supports):
            name = SUPPORT_NAMES[crate]
            atoms.add(
                ("holding", name) if support == HELD else ("on", name, SUPPORT_NAMES[support])
            )
        return atoms if HELD in supports else {*atoms, ("empty",)}


def _top(supports: tuple[int, ...], bay: int) -> int:
    """Return the highest crate in a bay, or the bay's floor if it has none."""
    top = CRATES + bay
    while top in supports:
        top = supports.index(top)
    return top
