"""A one-way descent through a cave, with ropes that are used up and chambers that are dead ends."""

from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task

LEFT, RIGHT, JUMP, DESCEND, TAKE = range(5)
LEVELS = ((0,), (1, 2), (3, 4), (5, 6), (7,))
EXIT = 7
LEDGES = 4
MAX_ROPES = 3
RESCUE_COST = 60.0
STATE_COUNTS = range(80, 201)


class Shaft(NamedTuple):
    """It leads down to `ledge` of `chamber`, and uses up `ropes`, which is 0 or 1."""

    chamber: int
    ledge: int
    ropes: int
    cost: float


class Cave(Task):
    """A state is a chamber, a ledge in it, the ropes carried, and whether the spare is still there.

    A shaft leads down from each ledge. An abseil is cheap and leaves a rope behind, and a crawl
    is dear. The last shaft is always an abseil. A jump over a ledge is cheap, but may lose a rope.
    When the ropes no longer suffice to reach the exit, a dear rescue ends the episode.
    """

    family = "cave"
    action_count = TAKE + 1
    is_stochastic = True
    # With this bound it is never optimal to call for a rescue on purpose.
    max_cost_to_go = RESCUE_COST
    domain = """(define (domain d) (:types chamber count)
        (:predicates (in ?c - chamber) (ropes ?n - count) (succ ?m ?n - count)
          (pitch ?a ?b - chamber) (tunnel ?a ?b - chamber) (spare ?c - chamber))
        (:action abseil :parameters (?a ?b - chamber ?m ?n - count)
          :precondition (and (in ?a) (pitch ?a ?b) (ropes ?n) (succ ?m ?n))
          :effect (and (in ?b) (not (in ?a)) (ropes ?m) (not (ropes ?n))))
        (:action crawl :parameters (?a ?b - chamber) :precondition (and (in ?a) (tunnel ?a ?b))
          :effect (and (in ?b) (not (in ?a))))
        (:action take :parameters (?c - chamber ?m ?n - count)
          :precondition (and (in ?c) (spare ?c) (ropes ?m) (succ ?m ?n))
          :effect (and (not (spare ?c)) (ropes ?n) (not (ropes ?m)))))"""

    def __init__(self, rng: np.random.Generator) -> None:
        self.shafts: dict[tuple[int, int], Shaft] = {}
        for level, chambers in enumerate(LEVELS[:-1]):
            for place in product(chambers, range(LEDGES)):
                below = int(rng.choice(LEVELS[level + 1]))
                ropes = int(below == EXIT or rng.random() < 0.65)
                cost = float(rng.integers(1, 7) if ropes else rng.integers(6, 15))
                self.shafts[place] = Shaft(below, int(rng.integers(LEDGES)), ropes, cost)
        self.spare = int(rng.integers(1, 5)), int(rng.integers(LEDGES))
        self.step_cost = float(rng.integers(2, 4))
        self.loss_probabilities = rng.choice([0.1, 0.25, 0.4], EXIT).tolist()
        starts = product([0], range(LEDGES), (MAX_ROPES - 1, MAX_ROPES), [1])
        self.starts = [state for state in starts if self._can_exit(state[0], *state[2:])]
        self.sizes = [EXIT + 1, LEDGES, MAX_ROPES + 1, 2]
        self.schemas = ["abseil", "crawl", "take"]
        self.traits = {"tunnels": sum(not shaft.ropes for shaft in self.shafts.values())}
        facts = {f"(succ n{n} n{n + 1})" for n in range(MAX_ROPES)} | {
            f"({'pitch' if shaft.ropes else 'tunnel'} c{chamber} c{shaft.chamber})"
            for (chamber, _), shaft in self.shafts.items()
        }
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(f"c{i}" for i in range(EXIT + 1))} - chamber
              {" ".join(f"n{n}" for n in range(MAX_ROPES + 1))} - count)
            (:init {" ".join(sorted(facts))}) (:goal (in c{EXIT})))"""
        if len(self.transitions) not in STATE_COUNTS:
            self.starts = []

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        chamber, ledge, ropes, has_spare = state
        shaft = self.shafts[chamber, ledge]
        if action == DESCEND and ropes >= shaft.ropes:
            below = (shaft.chamber, shaft.ledge, ropes - shaft.ropes, has_spare)
            return [self._outcome(1.0, below, shaft.cost)]
        if action == TAKE and has_spare and (chamber, ledge) == self.spare and ropes < MAX_ROPES:
            return [Outcome(1.0, (chamber, ledge, ropes + 1, 0), 1.0)]
        if action == JUMP:
            far, risk = (ledge + 2) % LEDGES, self.loss_probabilities[chamber]
            return [
                Outcome(1 - risk, (chamber, far, ropes, has_spare), 1.0),
                self._outcome(risk, (chamber, far, max(ropes - 1, 0), has_spare), 1.0),
            ]
        next_ledge = ledge + (1 if action == RIGHT else -1)
        if action in (LEFT, RIGHT) and 0 <= next_ledge < LEDGES:
            return [Outcome(1.0, (chamber, next_ledge, ropes, has_spare), self.step_cost)]
        return [Outcome(1.0, state, 1.0)]

    def _outcome(self, probability: float, next_state: State, cost: float) -> Outcome:
        is_stranded = not self._can_exit(next_state[0], *next_state[2:])
        return Outcome(probability, next_state, cost + RESCUE_COST * is_stranded)

    def _can_exit(self, chamber: int, ropes: int, has_spare: int) -> bool:
        if chamber == EXIT:
            return True
        if has_spare and chamber == self.spare[0]:
            ropes = min(ropes + 1, MAX_ROPES)
        return any(
            ropes >= shaft.ropes and self._can_exit(shaft.chamber, ropes - shaft.ropes, has_spare)
            for shaft in (self.shafts[chamber, ledge] for ledge in range(LEDGES))
        )

    def is_goal(self, state: State) -> bool:
        return bool(state[0] == EXIT)

    def is_terminal(self, state: State) -> bool:
        return self.is_goal(state) or not self._can_exit(state[0], *state[2:])

    def label(self, state: State) -> Atoms:
        spare = {("spare", f"c{self.spare[0]}")} if state[3] else set()
        return {("in", f"c{state[0]}"), ("ropes", f"n{state[2]}"), *spare}
