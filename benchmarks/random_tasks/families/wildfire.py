"""A fire truck on forest trails, with a small tank of water and fires that may be lit again."""

from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task

CLOCKWISE, ANTICLOCKWISE, ACROSS, PUMP = range(4)
FIRES = 3
STANDS_PER_FIRE = 2
PONDS = 2
CAPACITY = 2
START_JUNCTIONS = 3


class Trail(NamedTuple):
    destination: int
    cost: float
    spill_probability: float


class Stand(NamedTuple):
    """A junction from which `fire` is sprayed. If the spray fails, embers light `downwind_fire`."""

    fire: int
    failure_probability: float
    downwind_fire: int


class Wildfire(Task):
    """A state is a junction, the units of water in the tank, and a bit for each burning site.

    The goal is that no site burns. Three trails leave each junction, and a rough one may spill a
    unit. A spray uses a unit even if it fails. A pond gives one unit at its own cost. The hydrant
    fills the tank, but only while the site of its pump house does not burn.
    """

    family = "wildfire"
    action_count = PUMP + 1
    is_stochastic = True
    domain = f"""(define (domain d) (:types site)
        (:predicates (burning ?s - site) (pump-house ?s - site)) (:functions (water))
        (:action douse :parameters (?s - site) :precondition (and (burning ?s) (>= (water) 1))
          :effect (and (not (burning ?s)) (decrease (water) 1)))
        (:action scoop :precondition (< (water) {CAPACITY}) :effect (increase (water) 1))
        (:action fill :parameters (?s - site)
          :precondition (and (pump-house ?s) (not (burning ?s)) (< (water) {CAPACITY}))
          :effect (assign (water) {CAPACITY})))"""

    def __init__(self, rng: np.random.Generator) -> None:
        count = 2 * int(rng.integers(6, 9))
        self.trails = self._draw_trails(rng, count)
        junctions: list[int] = rng.permutation(count).tolist()
        self.starts = [
            (junction, water) + (1,) * FIRES
            for junction, water in product(junctions[:START_JUNCTIONS], (0, 1))
        ]
        self.stands: dict[int, Stand] = {}
        for fire, _ in product(range(FIRES), range(STANDS_PER_FIRE)):
            risk = float(rng.choice([0, 0.1, 0.3, 0.5]))
            downwind_fire = (fire + int(rng.integers(1, FIRES))) % FIRES
            self.stands[junctions.pop()] = Stand(fire, risk, downwind_fire)
        self.pond_costs = {junctions.pop(): float(rng.integers(2, 7)) for _ in range(PONDS)}
        self.hydrant, self.pump_house = junctions.pop(), int(rng.integers(FIRES))
        self.sizes = [count, CAPACITY + 1] + [2] * FIRES
        self.schemas = ["douse", "scoop", "fill"]
        rough_count = sum(trail.spill_probability > 0 for trail in self.trails.values()) // 2
        self.traits = {
            "junctions": count,
            "rough_trails": rough_count,
            "safe_stands": sum(not stand.failure_probability for stand in self.stands.values()),
        }
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(f"s{fire}" for fire in range(FIRES))} - site)
            (:init (pump-house s{self.pump_house}) (= (water) 0))
            (:goal (and {" ".join(f"(not (burning s{fire}))" for fire in range(FIRES))})))"""

    def _draw_trails(self, rng: np.random.Generator, count: int) -> dict[tuple[int, int], Trail]:
        """Return the trail of each junction and action: a ring, and pairs joined across it."""
        links = [(i, CLOCKWISE, (i + 1) % count, ANTICLOCKWISE) for i in range(count)]
        links += [(a, ACROSS, b, ACROSS) for a, b in rng.permutation(count).reshape(-1, 2).tolist()]
        trails: dict[tuple[int, int], Trail] = {}
        for near, outward, far, back in links:
            cost, risk = float(rng.integers(1, 4)), float(rng.choice([0, 0, 0, 0.2, 0.4]))
            trails[near, outward] = Trail(far, cost, risk)
            trails[far, back] = Trail(near, cost, risk)
        return trails

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        outcomes = self._pump(state) if action == PUMP else self._drive(state, action)
        return [outcome for outcome in outcomes if outcome.probability]

    def _drive(self, state: State, action: int) -> list[Outcome]:
        junction, water, *burning = state
        destination, cost, spill_probability = self.trails[junction, action]
        risk = spill_probability if water else 0.0
        return [
            Outcome(1 - risk, (destination, water, *burning), cost),
            Outcome(risk, (destination, water - 1, *burning), cost),
        ]

    def _pump(self, state: State) -> list[Outcome]:
        junction, water, *burning = state
        if junction in self.pond_costs and water < CAPACITY:
            return [Outcome(1.0, (junction, water + 1, *burning), self.pond_costs[junction])]
        if junction == self.hydrant and not burning[self.pump_house]:
            return [Outcome(1.0, (junction, CAPACITY, *burning), 1.0)]
        stand = self.stands.get(junction)
        if stand is None or not water or not burning[stand.fire]:
            return [Outcome(1.0, state, 1.0)]
        doused, spread = burning.copy(), burning.copy()
        doused[stand.fire], spread[stand.downwind_fire] = 0, 1
        return [
            Outcome(1 - stand.failure_probability, (junction, water - 1, *doused), 1.0),
            Outcome(stand.failure_probability, (junction, water - 1, *spread), 1.0),
        ]

    def is_goal(self, state: State) -> bool:
        return not any(state[2:])

    def label(self, state: State) -> Atoms:
        fires = {("burning", f"s{fire}") for fire, burns in enumerate(state[2:]) if burns}
        return {("=", ("water",), int(state[1])), *fires}
