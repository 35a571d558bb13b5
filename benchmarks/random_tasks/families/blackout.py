"""Power restored to a ring of towns, with a recursive derived predicate and a goal per episode."""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task

WEST, EAST, BY_HAND, BY_RADIO = range(4)
# Bus 0 is the power plant and the others are towns. Breaker i joins bus i to the next on the ring.
BUSES = 4
ORDERS = tuple(combinations(range(1, BUSES), 2))
START_STATIONS = 2
STATE_COUNTS = range(80, 201)


class Control(NamedTuple):
    """It closes `breaker`, and the surge may open `tripped_breaker`."""

    breaker: int
    cost: float
    trip_probability: float
    tripped_breaker: int


class Blackout(Task):
    """A state is the crew's station on a road, the order, and a bit for each closed breaker.

    The order names the two towns to be fed. A breaker closes only if one of its ends is fed. Each
    breaker can be closed by hand at one station, which is dear and safe. Each station also has a
    radio link to one breaker, which is cheap but may trip another one. The PDDL does not speak
    of the road.
    """

    family = "blackout"
    action_count = BY_RADIO + 1
    is_stochastic = True
    domain = """(define (domain d) (:requirements :adl :derived-predicates)
        (:types bus breaker - object source town - bus) (:constants plant - source)
        (:predicates (closed ?b - breaker) (joins ?b - breaker ?x ?y - bus) (fed ?x - bus))
        (:derived (fed ?x - bus) (or (= ?x plant) (exists (?b - breaker ?y - bus)
          (and (closed ?b) (joins ?b ?y ?x) (fed ?y)))))
        (:action close :parameters (?b - breaker)
          :precondition (and (not (closed ?b))
            (exists (?x ?y - bus) (and (joins ?b ?x ?y) (fed ?x))))
          :effect (closed ?b)))"""

    def __init__(self, rng: np.random.Generator) -> None:
        self.stations = int(rng.integers(6, 9))
        self.road_costs = [float(cost) for cost in rng.integers(1, 4, self.stations - 1)]
        self.controls: dict[tuple[int, int], Control] = {}
        for breaker, station in enumerate(rng.permutation(self.stations)[:BUSES].tolist()):
            cost = float(rng.integers(2, 9))
            self.controls[station, BY_HAND] = Control(breaker, cost, 0.0, breaker)
        for station in range(self.stations):
            breaker, tripped = rng.permutation(BUSES)[:2].tolist()
            risk = float(rng.choice([0.2, 0.35, 0.5]))
            self.controls[station, BY_RADIO] = Control(breaker, 1.0, risk, tripped)
        stations = rng.permutation(self.stations)[:START_STATIONS].tolist()
        self.starts = [pair + (0,) * BUSES for pair in product(stations, range(len(ORDERS)))]
        self.sizes, self.schemas = [self.stations, len(ORDERS)] + [2] * BUSES, ["close"]
        self.traits = {"stations": self.stations, "road_cost": sum(self.road_costs)}
        names = ["plant", *(f"t{bus}" for bus in range(1, BUSES))]
        facts = [
            f"(joins b{i} {near} {far}) (joins b{i} {far} {near})"
            for i, (near, far) in enumerate(zip(names, [*names[1:], "plant"], strict=True))
        ]
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(names[1:])} - town
              {" ".join(f"b{i}" for i in range(BUSES))} - breaker)
            (:init {" ".join(facts)}) (:goal (and (fed t1) (fed t2))))"""
        if len(self.transitions) not in STATE_COUNTS:
            self.starts = []

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        station, order, *closed = state
        if action in (WEST, EAST):
            next_station = station + (1 if action == EAST else -1)
            if not 0 <= next_station < self.stations:
                return [Outcome(1.0, state, 1.0)]
            cost = self.road_costs[min(station, next_station)]
            return [Outcome(1.0, (next_station, order, *closed), cost)]
        control = self.controls.get((station, action))
        if control is None or not _can_close(state, control.breaker):
            return [Outcome(1.0, state, 1.0)]
        closed[control.breaker] = 1
        tripped = closed.copy()
        tripped[control.tripped_breaker] = 0
        outcomes = [
            Outcome(1 - control.trip_probability, (station, order, *closed), control.cost),
            Outcome(control.trip_probability, (station, order, *tripped), control.cost),
        ]
        return [outcome for outcome in outcomes if outcome.probability]

    def is_goal(self, state: State) -> bool:
        return all(_is_fed(state, town) for town in ORDERS[state[1]])

    def label(self, state: State) -> Atoms:
        return {("closed", f"b{i}") for i, is_closed in enumerate(state[2:]) if is_closed}

    def goal(self, state: State) -> Atoms:
        return {("fed", f"t{town}") for town in ORDERS[state[1]]}


def _is_fed(state: State, bus: int) -> bool:
    """Whether every breaker is closed on one of the two ways round the ring to the plant."""
    closed = state[2:]
    return all(closed[:bus]) or all(closed[bus:])


def _can_close(state: State, breaker: int) -> bool:
    return not state[2 + breaker] and (_is_fed(state, breaker) or _is_fed(state, breaker + 1))
