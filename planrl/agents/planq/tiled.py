"""Operators over continuous variables. Each learns by SARSA(lambda), and only while it runs."""

import contextlib
import zlib
from typing import Any

import numpy as np

from planrl.agents import sarsa_rule
from planrl.agents.base import Agent
from planrl.agents.planq.sweeping import expected_steps
from planrl.agents.rates import Rates
from planrl.agents.symbolic.model import Model, SymbolicModel, Tiled
from planrl.agents.symbolic.operators import Operators
from planrl.errors import InputError
from planrl.jit import Floats
from planrl.planning.replanning import UNWORKABLE


class TiledSkills:
    """One SARSA rule for each schema that has a `Tiled` abstraction."""

    def __init__(self, model: Model, operators: Operators, agent: Agent) -> None:
        abstraction = model.abstraction if isinstance(model, SymbolicModel) else {}
        self.abstractions: dict[str, Tiled] = {
            name: view for name, view in sorted(abstraction.items()) if isinstance(view, Tiled)
        }
        self.rules: dict[str, sarsa_rule.SarsaRule] = {}
        self.entries: dict[int, Floats] = {}
        """By operator: the point at which its latest attempt began."""
        self._operators, self._observe = operators, agent.simulator.observe
        for name, tiled in self.abstractions.items():
            tilings = tiled.features.place(agent.group_seed)
            # Every value starts at the most that an operator can earn, which draws it to explore.
            weight = 1.0 / len(tilings.starts)
            rates = Rates(tiled.alpha, tiled.epsilon, tiled.gamma, tiled.lambda_, weight)
            self.rules[name] = sarsa_rule.SarsaRule(tilings, len(agent.actions), agent.rng, rates)

    def choose(self, operator: int, first_step: bool, decay: float) -> int:
        rule = self._rule(operator)
        rule.decay = decay
        if not first_step:
            return rule.action
        self.entries[operator] = point = self._point(operator, self._observe())
        return sarsa_rule.begin(rule, point)

    def learn(self, operator: int, reward: float) -> None:
        # Once the attempt has ended the view may make no sense, and its value is not needed.
        ended = reward != 0
        point = np.zeros(0) if ended else self._point(operator, self._observe())
        sarsa_rule.follow(self._rule(operator), reward, point, ended)

    def greedy(self, operator: int, observation: Any) -> int:
        return self._best(operator, self._point(operator, observation))[0]

    def write_costs(self, costs: Floats, hopeful: bool) -> None:
        """Price each operator by the value of its entry, and those with none by their kin."""
        schemas = self._operators.schemas
        for name, rule in self.rules.items():
            schema = self._operators.names.index(name)
            known = {}
            for operator in (entered for entered in self.entries if schemas[entered] == schema):
                value = min(self._best(operator, self.entries[operator])[1], 1.0)
                steps = 1 + expected_steps(value, rule.gamma) if value > 0 else UNWORKABLE
                known[operator] = round(steps)
            costs[schemas == schema] = (
                1 if hopeful or not known else round(np.median([*known.values()]))
            )
            costs[list(known)] = list(known.values())

    def recall_entries(self, operators: list[int], coordinates: Floats) -> None:
        for operator in operators:
            point, coordinates = np.split(coordinates, [len(self._rule(operator).tilings.axes)])
            self.entries[operator] = self._checked(operator, point)

    def _best(self, operator: int, point: Floats) -> tuple[int, float]:
        ties = np.array([zlib.crc32(point.data)], np.uint64)
        return sarsa_rule.greedy(self._rule(operator), point, ties)

    def _rule(self, operator: int) -> sarsa_rule.SarsaRule:
        return self.rules[self._operators.task.operators[operator][0]]

    def _point(self, operator: int, observation: Any) -> Floats:
        name, args = self._operators.task.operators[operator]
        return self._checked(operator, self.abstractions[name].view(observation, args))

    def _checked(self, operator: int, view: Any) -> Floats:
        name = self._operators.task.operators[operator][0]
        size = len(self.rules[name].tilings.axes)
        with contextlib.suppress(TypeError, ValueError):
            point = np.array(view, np.float64, ndmin=1)
            if point.shape == (size,) and not np.isnan(point).any():
                return point
        raise InputError(f"the abstraction of {name} must return {size} numbers, found {view!r}")
