"""Islands joined by ferries that depend on the tide, with several markets for each good."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from benchmarks.random_tasks.task import Args, Atoms, Outcome, State, Task

FORWARD, BACK, BOARD, BUY = range(4)
TIDES = ("low", "high")
GOODS = 2
MARKETS_PER_GOOD = 2
HOME = 0

Stop = tuple[int, ...]  # An island, and a position on its ring road.


class Ferry(NamedTuple):
    landing: Stop
    storm_landing: Stop
    storm_probability: float
    fare: float
    tides: tuple[int, ...]


class Ferries(Task):
    """A state is a stop, the tide, and a bit for each good. The goal is to bring all goods home.

    The tide may turn at any step. A ferry sails one way, and a storm may take it to a third
    island. Fares and prices differ, and an action that does not apply waits for a step.
    """

    family = "ferries"
    action_count = BUY + 1
    is_stochastic = True
    domain = """(define (domain d) (:types island tide good)
        (:predicates (on ?i - island) (water ?t - tide) (has ?g - good)
          (route ?a ?b - island ?t - tide) (sells ?i - island ?g - good))
        (:action sail :parameters (?a ?b - island ?t - tide)
          :precondition (and (on ?a) (water ?t) (route ?a ?b ?t))
          :effect (and (on ?b) (not (on ?a))))
        (:action wait :parameters (?now ?next - tide)
          :precondition (and (water ?now) (not (= ?now ?next)))
          :effect (and (water ?next) (not (water ?now))))
        (:action buy :parameters (?i - island ?g - good)
          :precondition (and (on ?i) (sells ?i ?g) (not (has ?g))) :effect (has ?g)))"""

    def __init__(self, rng: np.random.Generator) -> None:
        self.islands, self.road_length = int(rng.integers(3, 5)), int(rng.integers(5, 9))
        self.turn_probability = float(rng.choice([0.1, 0.25]))
        self.ferries: dict[Stop, Ferry] = {}
        for origin, destination in permutations(range(self.islands), 2):
            for _ in range(rng.integers(0, 3)):
                ferry = self._draw_ferry(rng, origin, destination)
                self.ferries[self._draw_stop(rng, origin)] = ferry
        self.markets: dict[Stop, tuple[int, float]] = {
            self._draw_stop(rng, int(rng.integers(1, self.islands))): (good, float(price))
            for good in range(GOODS)
            for price in rng.integers(1, 8, MARKETS_PER_GOOD)
        }
        self.starts = [
            (HOME, position, tide) + (0,) * GOODS
            for position in (0, self.road_length // 2)
            for tide in range(len(TIDES))
        ]
        self.sizes = [self.islands, self.road_length, len(TIDES)] + [2] * GOODS
        self.schemas = ["sail", "wait", "buy"]
        self.traits = {
            "islands": self.islands,
            "ferries": len(self.ferries),
            "turn_probability": self.turn_probability,
        }
        facts = {
            f"(route i{pier[0]} i{ferry.landing[0]} {TIDES[tide]})"
            for pier, ferry in self.ferries.items()
            for tide in ferry.tides
        } | {f"(sells i{stop[0]} g{good})" for stop, (good, _) in self.markets.items()}
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(f"i{i}" for i in range(self.islands))} - island low high - tide
              {" ".join(f"g{good}" for good in range(GOODS))} - good)
            (:init {" ".join(sorted(facts))})
            (:goal (and (on i{HOME}) {" ".join(f"(has g{good})" for good in range(GOODS))})))"""
        # The PDDL knows no storms, so a task that needs one to reach an island is drawn again.
        if not self._routes_join_all_islands():
            self.starts = []

    def _draw_stop(self, rng: np.random.Generator, island: int) -> Stop:
        return island, int(rng.integers(self.road_length))

    def _draw_ferry(self, rng: np.random.Generator, origin: int, destination: int) -> Ferry:
        others = [island for island in range(self.islands) if island not in (origin, destination)]
        return Ferry(
            landing=self._draw_stop(rng, destination),
            storm_landing=self._draw_stop(rng, int(rng.choice(others))),
            storm_probability=float(rng.choice([0, 0, 0.3])),
            fare=float(rng.integers(1, 7)),
            tides=((0,), (1,), (0, 1))[rng.integers(3)],
        )

    def _routes_join_all_islands(self) -> bool:
        routes = np.eye(self.islands, dtype=int)
        for pier, ferry in self.ferries.items():
            routes[pier[0], ferry.landing[0]] = 1
        return bool(np.linalg.matrix_power(routes, self.islands).all())

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        return [
            Outcome(probability * tide_probability, (*after[:2], tide, *after[3:]), cost)
            for probability, after, cost in self._outcomes_at_fixed_tide(state, action)
            for tide_probability, tide in (
                (1 - self.turn_probability, state[2]),
                (self.turn_probability, 1 - state[2]),
            )
            if probability
        ]

    def _outcomes_at_fixed_tide(self, state: State, action: int) -> list[Outcome]:
        stop, rest = state[:2], state[2:]
        if action in (FORWARD, BACK):
            position = (stop[1] + (1 if action == FORWARD else -1)) % self.road_length
            return [Outcome(1.0, (stop[0], position, *rest), 1.0)]
        if action == BOARD and (ferry := self.ferries.get(stop)) and state[2] in ferry.tides:
            return [
                Outcome(1 - ferry.storm_probability, ferry.landing + rest, ferry.fare),
                Outcome(ferry.storm_probability, ferry.storm_landing + rest, ferry.fare),
            ]
        if action == BUY and stop in self.markets:
            good, price = self.markets[stop]
            return [Outcome(1.0, (*state[: 3 + good], 1, *state[4 + good :]), price)]
        return [Outcome(1.0, state, 1.0)]

    def is_goal(self, state: State) -> bool:
        return state[0] == HOME and all(state[3:])

    def label(self, state: State) -> Atoms:
        goods = {("has", f"g{good}") for good, is_held in enumerate(state[3:]) if is_held}
        return {("on", f"i{state[0]}"), ("water", TIDES[state[2]]), *goods}

    def view(self, state: State, args: Args) -> tuple[Any, ...]:
        return (*map(int, state[:3]), *args)
