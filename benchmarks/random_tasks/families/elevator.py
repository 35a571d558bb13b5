"""An elevator with momentum, whose stops let passengers in and out by conditional effects."""

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task

UP, DOWN, COAST, OPEN = range(4)
STILL, RISING, FALLING = range(3)
WAITING, ABOARD, SERVED = range(3)
FLOOR_CHANGES = {RISING: 1, FALLING: -1}
PASSENGERS = 2
START_FLOORS = 4
MIN_STATES = 80


class Elevator(Task):
    """A state is a floor, the motion of the car, and the status of each passenger.

    Starting the car is dear, and keeping it going is cheap. Driving against the motion is a dear
    and certain brake. Coasting is a cheap one that may overshoot by a floor. Opening the doors of
    a moving car stops it too, but its passengers may then walk back to where they got in. The PDDL
    does not speak of the motion.
    """

    family = "elevator"
    action_count = OPEN + 1
    is_stochastic = True
    domain = """(define (domain d) (:requirements :adl) (:types floor passenger)
        (:predicates (car-at ?f - floor) (next ?a ?b - floor)
          (origin ?p - passenger ?f - floor) (destination ?p - passenger ?f - floor)
          (waiting ?p - passenger) (aboard ?p - passenger) (served ?p - passenger))
        (:action move :parameters (?a ?b - floor)
          :precondition (and (car-at ?a) (or (next ?a ?b) (next ?b ?a)))
          :effect (and (car-at ?b) (not (car-at ?a))))
        (:action stop :parameters (?f - floor)
          :precondition (and (car-at ?f) (exists (?p - passenger)
            (or (and (waiting ?p) (origin ?p ?f)) (and (aboard ?p) (destination ?p ?f)))))
          :effect (forall (?p - passenger) (and
            (when (and (waiting ?p) (origin ?p ?f)) (and (aboard ?p) (not (waiting ?p))))
            (when (and (aboard ?p) (destination ?p ?f)) (and (served ?p) (not (aboard ?p))))))))"""

    def __init__(self, rng: np.random.Generator) -> None:
        self.floors = int(rng.integers(6, 9))
        # Each trip is an origin and a destination.
        self.trips = [rng.permutation(self.floors)[:2].tolist() for _ in range(PASSENGERS)]
        self.start_cost, self.brake_cost = float(rng.integers(2, 6)), float(rng.integers(3, 8))
        self.overshoot_probabilities = rng.choice([0.1, 0.3, 0.5], self.floors).tolist()
        self.walk_out_probability = float(rng.choice([0.1, 0.25, 0.5]))
        self.starts = [
            (floor, STILL) + (WAITING,) * PASSENGERS
            for floor in rng.permutation(self.floors)[:START_FLOORS].tolist()
        ]
        self.sizes, self.schemas = [self.floors, 3] + [3] * PASSENGERS, ["move", "stop"]
        self.traits = {"floors": self.floors, "walk_out_probability": self.walk_out_probability}
        facts = [f"(next f{floor} f{floor + 1})" for floor in range(self.floors - 1)]
        for i, (origin, destination) in enumerate(self.trips):
            facts.append(f"(origin p{i} f{origin}) (destination p{i} f{destination})")
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(f"f{floor}" for floor in range(self.floors))} - floor
              {" ".join(f"p{i}" for i in range(PASSENGERS))} - passenger)
            (:init {" ".join(facts)}) (:goal (forall (?p - passenger) (served ?p))))"""
        # Trips that share floors may leave too few states, so that task is drawn again.
        if len(self.transitions) < MIN_STATES:
            self.starts = []

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        floor, motion, *statuses = state
        stopped = (floor, STILL, *statuses)
        if action == OPEN:
            if motion == STILL or ABOARD not in statuses:
                return [Outcome(1.0, self._opened(state), 1.0)]
            left = [WAITING if status == ABOARD else status for status in statuses]
            return [
                Outcome(1 - self.walk_out_probability, self._opened(state), 1.0),
                Outcome(self.walk_out_probability, (floor, STILL, *left), 1.0),
            ]
        if action == COAST:
            if motion == STILL:
                return [Outcome(1.0, state, 1.0)]
            risk = self.overshoot_probabilities[floor]
            overshot = (self._moved(state, motion)[0], STILL, *statuses)
            return [Outcome(1 - risk, stopped, 1.0), Outcome(risk, overshot, 1.0)]
        wanted = RISING if action == UP else FALLING
        if motion not in (STILL, wanted):
            return [Outcome(1.0, stopped, self.brake_cost)]
        cost = self.start_cost if motion == STILL else 1.0
        return [Outcome(1.0, self._moved(state, wanted), cost)]

    def _moved(self, state: State, motion: int) -> State:
        """The car stops by itself at each end of the shaft."""
        floor = min(max(state[0] + FLOOR_CHANGES[motion], 0), self.floors - 1)
        return floor, motion if 0 < floor < self.floors - 1 else STILL, *state[2:]

    def _opened(self, state: State) -> State:
        floor, _, *statuses = state
        for i, (origin, destination) in enumerate(self.trips):
            if (statuses[i], floor) in ((WAITING, origin), (ABOARD, destination)):
                statuses[i] += 1
        return floor, STILL, *statuses

    def is_goal(self, state: State) -> bool:
        return all(status == SERVED for status in state[2:])

    def label(self, state: State) -> Atoms:
        names = ("waiting", "aboard", "served")
        statuses = {(names[status], f"p{i}") for i, status in enumerate(state[2:])}
        return {("car-at", f"f{state[0]}"), *statuses}
