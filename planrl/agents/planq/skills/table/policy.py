"""The greedy policy of a table."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np

from planrl.agents.choice import best_action
from planrl.agents.keys import KeyIndex, find
from planrl.agents.planq.skills.interface import Attempt, CostToGo, Policy, Values
from planrl.agents.planq.skills.table.abstraction import Locator
from planrl.agents.planq.skills.table.choice import Chooser, best_known_action, block_for
from planrl.agents.planq.skills.table.classes import NO_WAY
from planrl.agents.planq.skills.table.family import Family
from planrl.agents.planq.skills.table.model import TableModel
from planrl.agents.planq.skills.table.values import Block, TableValues
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import State
from planrl.agents.symbolic.labelling import listed
from planrl.agents.symbolic.operators import effects_hold
from planrl.agents.symbolic.symbolic_state import SymbolicState, update_symbolic_state
from planrl.domains.masks import apply_mask, forbids
from planrl.domains.simulator import Simulator, step
from planrl.jit import COMPILED, Floats, Struct, UInts, entry_point, kernel
from planrl.jit.hashing import extend_key


class _Cursor(Struct):
    locator: Locator
    states: KeyIndex
    chooser: Chooser
    update: Annotated[Callable[[SymbolicState], None], COMPILED]
    seed: int
    rng: UInts
    # The last state that was looked up, so that the user's view is called once for it.
    operator: int
    updates: int
    state: int


class TablePolicy(Policy):
    foresees = is_cheap = True

    def __init__(self, model: TableModel, locator: Locator, seed: int) -> None:
        super().__init__(model.horizon)
        self._model = model
        self._values = Values(0, 0)
        self._chooser = Chooser(locator.symbolic.labeller, model.transitions.action_count)
        self._chooser.block = self._chooser.fallback = model.fallback
        self._cursor = _Cursor(locator=locator, states=model.transitions.index, operator=-1)
        self._cursor.chooser, self._cursor.update = self._chooser, update_symbolic_state
        self._cursor.seed, self._cursor.rng = seed % 2**63, np.zeros(1, np.uint64)

    def solve(self, state: State, operator: int, cost_to_go: CostToGo) -> Values:
        return self._model.solve(state, operator, cost_to_go)

    def part_for(self, symbols: Symbols, operator: int) -> Family | None:
        return self._model.family_of(symbols, operator)

    def cost(self, operator: int) -> float:
        state, values = entry_point(look_up)(self._cursor, operator), self._model.greedy.values
        return -self.horizon * math.log(values[state]) if state >= 0 and values[state] else math.inf

    def value(self, operator: int, values: Values) -> float:
        state, model = entry_point(look_up)(self._cursor, operator), self._model
        if isinstance(values, TableValues) and (block := values.block):
            place = state - block.dynamics.first
            if 0 <= place < len(block.values):
                return float(block.values[place])
        if state >= 0:
            return float(values.success * model.fallback.values[state])
        return values.success * (1.0 if model.explores else math.exp(-NO_WAY))

    def act(self, attempt: Attempt) -> int:
        self._follow(attempt)
        return int(entry_point(_act)(self._cursor, attempt.operator))

    def play(self, attempt: Attempt, simulator: Simulator, most_steps: int, repeats: int) -> int:
        self._follow(attempt)
        play = entry_point(_play)
        return int(play(self._cursor, simulator, attempt.operator, most_steps, repeats))

    def scores(self) -> Floats:
        return self._chooser.scores

    def _follow(self, attempt: Attempt) -> None:
        if attempt.values is not self._values:
            self._values, self._chooser.block = attempt.values, block_of(attempt, self._model)
        if attempt.steps == 0:
            self._chooser.trail_length = 0


def block_of(attempt: Attempt, model: TableModel) -> Block:
    values = attempt.values
    return values.block if isinstance(values, TableValues) and values.block else model.fallback


@kernel
def look_up(cursor: _Cursor, operator: int) -> int:
    """Return the number of an operator's abstract state, or -1 if the model lacks it."""
    locator = cursor.locator
    if cursor.operator != operator or cursor.updates != locator.symbolic.updates:
        locator.locate(locator, operator)
        cursor.state = find(cursor.states, locator.key)
        cursor.operator, cursor.updates = operator, locator.symbolic.updates
    return cursor.state


@kernel
def _act(cursor: _Cursor, operator: int) -> int:
    """Break ties by the state's hash. With no way known that could loop, so add the step."""
    state = look_up(cursor, operator)
    block = block_for(cursor.chooser, state)
    knows_a_way = state >= 0 and block.values[state - block.dynamics.first] > 0
    salt = 0 if knows_a_way else cursor.updates
    cursor.rng[0] = extend_key(cursor.seed ^ cursor.locator.key, salt) % 2**62
    return best_known_action(cursor.chooser, state, cursor.rng)


@kernel
def _play(
    cursor: _Cursor, simulator: Simulator, operator: int, most_steps: int, repeats: int
) -> int:
    symbolic, successes = cursor.locator.symbolic, 0
    operators, labeller = symbolic.operators, symbolic.labeller
    deadline = simulator.steps + most_steps
    while simulator.steps < deadline:
        action = _act(cursor, operator)
        if forbids(simulator.mask, action):
            apply_mask(cursor.chooser.scores, simulator.mask)
            action = best_action(cursor.chooser.scores, cursor.rng)
        step(simulator, action)
        cursor.update(symbolic)
        if labeller.goal_changed or not simulator.running:
            break
        if labeller.atoms_changed:
            if repeats == 1 or not effects_hold(operators.strips, symbolic.holds, operator):
                break
            successes += 1
            done = operator
            for other in listed(symbolic.applicable):
                if operators.schemas[other] == operators.schemas[done]:
                    operator = other
            if successes == repeats or operator == done:
                break
    return successes
