"""A blade forged with two tools, where a temperature that the PDDL rounds off sets the risks."""

from itertools import product

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task

STOKE, BLAST, STRIKE, SWAP, QUENCH = range(5)
HAMMER, SLEDGE = range(2)
SOUND, CRACKED, HARDENED = range(3)
TOOLS = ("hammer", "sledge")
HOT, HOTTEST = 4, 7
BLAST_RISES = (2, 3)
COOLING_PROBABILITY = 0.5


class Smithy(Task):
    """A state is the bar's temperature, its excess thickness, its condition, and the tool held.

    A blow on a hot bar takes off one unit with the hammer or two with the sledge, and may cool it.
    The sledge may crack the bar instead, and more often if the bar is cooler. Quenching may crack
    it too, and more often if it is hotter. The hammer welds a crack, with a patch that adds a unit.
    Stoking is dear and exact. A blast is cheap, but cracks a bar that it takes past `HOTTEST`.
    """

    family = "smithy"
    action_count = QUENCH + 1
    is_stochastic = True

    def __init__(self, rng: np.random.Generator) -> None:
        self.max_excess = int(rng.integers(4, 6))
        self.stoke_cost, self.swap_cost = float(rng.integers(2, 4)), float(rng.integers(1, 5))
        self.blast_cost, self.weld_cost = float(rng.integers(1, 4)), float(rng.integers(2, 9))
        self.blow_costs = float(rng.integers(2, 7)), float(rng.integers(1, 3))
        risks = rng.choice([0.1, 0.2, 0.35, 0.5], (2, HOTTEST - HOT + 1)).tolist()
        self.sledge_risks, self.quench_risks = sorted(risks[0], reverse=True), sorted(risks[1])
        excesses = self.max_excess - 1, self.max_excess
        self.starts = list(product((0, 1), excesses, [SOUND], (HAMMER, SLEDGE)))
        self.sizes = [HOTTEST + 1, self.max_excess + 1, 3, len(TOOLS)]
        self.schemas = ["heat", "swap", "tap", "pound", "weld", "quench"]
        self.traits = {"excess": self.max_excess, "least_sledge_risk": self.sledge_risks[-1]}
        self.domain = f"""(define (domain d) (:types tool) (:constants hammer sledge - tool)
            (:predicates (hot) (cracked) (hardened) (holding ?t - tool)) (:functions (excess))
            (:action heat :precondition (not (hot)) :effect (hot))
            (:action swap :parameters (?old ?new - tool)
              :precondition (and (holding ?old) (not (= ?old ?new)))
              :effect (and (holding ?new) (not (holding ?old))))
            (:action tap :precondition (and (hot) (not (cracked)) (holding hammer) (>= (excess) 1))
              :effect (decrease (excess) 1))
            (:action pound
              :precondition (and (hot) (not (cracked)) (holding sledge) (>= (excess) 2))
              :effect (decrease (excess) 2))
            (:action weld :precondition (and (hot) (cracked) (holding hammer))
              :effect (and (not (cracked))
                (when (< (excess) {self.max_excess}) (increase (excess) 1))))
            (:action quench :precondition (and (hot) (not (cracked)) (= (excess) 0))
              :effect (and (hardened) (not (hot)))))"""
        self.problem = """(define (problem p) (:domain d)
            (:init (= (excess) 0)) (:goal (hardened)))"""

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        heat, excess, condition, tool = state
        if action == STOKE:
            return [Outcome(1.0, (min(heat + 1, HOTTEST), *state[1:]), self.stoke_cost)]
        if action == BLAST:
            burnt = (HOTTEST, excess, CRACKED, tool)
            ends = [burnt if heat + by > HOTTEST else (heat + by, *state[1:]) for by in BLAST_RISES]
            return [Outcome(1 / len(ends), end, self.blast_cost) for end in ends]
        if action == SWAP:
            return [Outcome(1.0, (heat, excess, condition, 1 - tool), self.swap_cost)]
        if action == STRIKE:
            return self._strike(state)
        if heat < HOT or excess or condition == CRACKED:
            return [Outcome(1.0, (0, *state[1:]), 1.0)]
        risk = self.quench_risks[heat - HOT]
        return [
            Outcome(1 - risk, (0, 0, HARDENED, tool), 1.0),
            Outcome(risk, (0, 0, CRACKED, tool), 1.0),
        ]

    def _strike(self, state: State) -> list[Outcome]:
        heat, excess, condition, tool = state
        if heat >= HOT and (condition, tool) == (CRACKED, HAMMER):
            patched = (heat, min(excess + 1, self.max_excess), SOUND, tool)
            return [Outcome(1.0, patched, self.weld_cost)]
        thinner, cost = excess - (2 if tool == SLEDGE else 1), self.blow_costs[tool]
        if heat < HOT or condition == CRACKED or thinner < 0:
            return [Outcome(1.0, state, 1.0)]
        risk = self.sledge_risks[heat - HOT] if tool == SLEDGE else 0.0
        outcomes = [
            Outcome((1 - risk) * (1 - COOLING_PROBABILITY), (heat, thinner, SOUND, tool), cost),
            Outcome((1 - risk) * COOLING_PROBABILITY, (heat - 1, thinner, SOUND, tool), cost),
            Outcome(risk, (heat, excess, CRACKED, tool), cost),
        ]
        return [outcome for outcome in outcomes if outcome.probability]

    def is_goal(self, state: State) -> bool:
        return bool(state[2] == HARDENED)

    def label(self, state: State) -> Atoms:
        heat, excess, condition, tool = state
        flags = {
            "hot": heat >= HOT,
            "cracked": condition == CRACKED,
            "hardened": condition == HARDENED,
        }
        atoms: Atoms = {(name,) for name, holds in flags.items() if holds}
        return atoms | {("holding", TOOLS[tool]), ("=", ("excess",), int(excess))}
