"""A workpiece on a conveyor loop, with switched circuits and machines that may spoil it."""

from typing import NamedTuple

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task

RIDE, LEAP, REVERSE, OPERATE = range(4)
LEAP_LENGTHS = (3, 4)
LEAP_COST = 2.0
REVERSE_COST = 3.0
LEVERS = 2
START_POSITIONS = 4


class Machine(NamedTuple):
    """It takes a workpiece from `stage` to the next one, or spoils it back to `spoiled_stage`."""

    stage: int
    circuit: int
    cost: float
    spoil_probability: float
    spoiled_stage: int


class Assembly(Task):
    """A state is a position on the loop, the live one of two circuits, and the workpiece's stage.

    Each stage has a dear machine that is safe and a cheap one that is not, and a machine works
    only while its circuit is live. Operating a lever switches the circuits. So does landing on a
    pressure plate, wanted or not.
    """

    family = "assembly"
    action_count = OPERATE + 1
    is_stochastic = True
    domain = """(define (domain d) (:types stage circuit)
        (:predicates (reached ?s - stage) (live ?c - circuit)
          (machine ?from ?to - stage ?c - circuit))
        (:action work :parameters (?from ?to - stage ?c - circuit)
          :precondition (and (reached ?from) (live ?c) (machine ?from ?to ?c))
          :effect (and (reached ?to) (not (reached ?from))))
        (:action switch :parameters (?off ?on - circuit)
          :precondition (and (live ?off) (not (= ?off ?on)))
          :effect (and (live ?on) (not (live ?off)))))"""

    def __init__(self, rng: np.random.Generator) -> None:
        self.length, self.last_stage = int(rng.integers(14, 25)), int(rng.integers(3, 5))
        positions: list[int] = rng.permutation(self.length).tolist()
        self.starts = [(position, 0, 0) for position in positions[:START_POSITIONS]]
        self.machines: dict[int, Machine] = {}
        for stage in range(self.last_stage):
            safe_circuit, cheap_circuit = map(int, rng.integers(2, size=2))
            cost, risk = float(rng.integers(3, 10)), float(rng.choice([0.15, 0.3, 0.5]))
            spoiled_stage = int(rng.integers(max(stage, 1)))
            self.machines[positions.pop()] = Machine(stage, safe_circuit, cost, 0.0, stage)
            self.machines[positions.pop()] = Machine(stage, cheap_circuit, 1.0, risk, spoiled_stage)
        self.levers = [positions.pop() for _ in range(LEVERS)]
        self.plates = [positions.pop() for _ in range(rng.integers(0, 3))]
        self.sizes, self.schemas = [self.length, 2, self.last_stage + 1], ["work", "switch"]
        self.traits = {"length": self.length, "stages": self.last_stage, "plates": len(self.plates)}
        facts = {
            f"(machine s{machine.stage} s{machine.stage + 1} c{machine.circuit})"
            for machine in self.machines.values()
        }
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(f"s{i}" for i in range(self.last_stage + 1))} - stage
              c0 c1 - circuit)
            (:init {" ".join(sorted(facts))}) (:goal (reached s{self.last_stage})))"""

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        if action == RIDE:
            return [Outcome(1.0, self._moved(state, 1), 1.0)]
        if action == LEAP:
            probability = 1 / len(LEAP_LENGTHS)
            return [Outcome(probability, self._moved(state, by), LEAP_COST) for by in LEAP_LENGTHS]
        if action == REVERSE:
            return [Outcome(1.0, self._moved(state, -1), REVERSE_COST)]
        position, live, stage = state
        if position in self.levers:
            return [Outcome(1.0, (position, 1 - live, stage), 1.0)]
        machine = self.machines.get(position)
        if machine is None or (machine.stage, machine.circuit) != (stage, live):
            return [Outcome(1.0, state, 1.0)]
        risk = machine.spoil_probability
        return [
            Outcome(1 - risk, (position, live, stage + 1), machine.cost),
            Outcome(risk, (position, live, machine.spoiled_stage), machine.cost),
        ]

    def _moved(self, state: State, distance: int) -> State:
        position = (state[0] + distance) % self.length
        return position, 1 - state[1] if position in self.plates else state[1], state[2]

    def is_goal(self, state: State) -> bool:
        return bool(state[2] == self.last_stage)

    def label(self, state: State) -> Atoms:
        return {("live", f"c{state[1]}"), ("reached", f"s{state[2]}")}
