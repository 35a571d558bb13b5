"""Random unified-planning problems, built through its own interface and solved by its simulator."""

import contextlib
import heapq
import itertools
import random
from fractions import Fraction

from unified_planning import shortcuts as up
from unified_planning.engines.sequential_simulator import UPSequentialSimulator
from unified_planning.exceptions import UPInvalidActionError
from unified_planning.model.fluent import get_all_fluent_exp
from unified_planning.model.walkers import StateEvaluator

# Keywords, variables, and names that differ only in what PDDL ignores or forbids.
NAMES = [
    *("object", "Object", "not", "and", "or", "=", "?x", "?0", "total-cost", "number", "either"),
    *("at", "At", "a b", "a_b", "a-b", "'not'", "2nd", "(", ";", "é", "in a chain"),
]


class Builder:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.names = iter(rng.sample(NAMES, len(NAMES)))
        self.problem = problem = up.Problem("random")
        self.wide = up.UserType(next(self.names))
        self.narrow = up.UserType(next(self.names), self.wide)
        self.types = [self.wide, self.narrow, up.UserType(next(self.names))]
        problem.add_objects([up.Object(next(self.names), kind) for kind in self.types])
        self.declare()
        actions = [self.action() for _ in range(3)]
        problem.add_actions(actions)
        problem.add_goal(self.condition([], 2))
        problem.add_goal(self.condition([], 0))
        costs = {action: self.term(self.toll, action.parameters) for action in actions[1:]}
        problem.add_quality_metric(up.MinimizeActionCosts(costs, default=up.Int(2)))

    def declare(self):
        rng = self.rng
        self.predicates = [
            self.fluent(up.BoolType(), kinds, lambda: rng.random() < 0.4)
            for kinds in ([], [self.wide], [rng.choice(self.types)])
        ]
        self.toll = self.fluent(up.RealType(), [self.wide], lambda: Fraction(rng.randint(0, 9), 3))

    def fluent(self, kind, parameter_types, make_value):
        signature = {f"p{index}": kind for index, kind in enumerate(parameter_types)}
        fluent = up.Fluent(next(self.names), kind, **signature)
        self.problem.add_fluent(fluent, default_initial_value=make_value())
        for atom in get_all_fluent_exp(self.problem, fluent):
            if self.rng.random() < 0.5:
                self.problem.set_initial_value(atom, make_value())
        return fluent

    def argument(self, kind, scope):
        fitting = [item for item in scope if item.type.is_subtype(kind)]
        return self.rng.choice([*fitting, *fitting, *self.problem.objects(kind)])

    def term(self, fluent, scope):
        return fluent(*[self.argument(parameter.type, scope) for parameter in fluent.signature])

    def variable(self):
        return up.Variable("x", self.rng.choice(self.types))  # Also the name of a parameter.

    def condition(self, scope, depth):
        rng = self.rng
        if depth == 0 or rng.random() < 0.2:
            leaf = self.leaf(scope)
            return up.Not(leaf) if rng.random() < 0.4 else leaf
        connective = rng.choice([up.And, up.Or, up.Implies, up.Iff, up.Forall, up.Exists])
        if connective in (up.Forall, up.Exists):
            variable = self.variable()
            return connective(self.condition([*scope, variable], depth - 1), variable)
        return connective(self.condition(scope, depth - 1), self.condition(scope, depth - 1))

    def leaf(self, scope):
        chance = self.rng.random()
        if chance < 0.05:
            return up.Bool(self.rng.random() < 0.5)
        if chance < 0.15:
            return up.Equals(self.argument(self.wide, scope), self.argument(self.wide, scope))
        return self.term(self.rng.choice(self.predicates), scope)

    def action(self):
        rng = self.rng
        action = up.InstantaneousAction(next(self.names), x=rng.choice(self.types))
        action.add_precondition(self.condition(action.parameters, rng.randint(0, 2)))
        for fluent in rng.sample(self.predicates, 2):
            variables = [self.variable()] * (rng.random() < 0.3)
            scope = [*action.parameters, *variables]
            value = self.condition(scope, 1) if rng.random() < 0.3 else rng.random() < 0.6
            condition = self.condition(scope, 1) if rng.random() < 0.4 else True
            action.add_effect(self.term(fluent, scope), value, condition, variables)
        return action


class NumericBuilder(Builder):
    """Adds numbers, whose bounds keep the states few."""

    def declare(self):
        super().declare()
        self.level = self.fluent(up.IntType(0, 2), [self.wide], lambda: self.rng.randint(0, 2))
        self.depth = self.fluent(up.RealType(0, Fraction(1, 2)), [], lambda: Fraction(1, 10))

    def leaf(self, scope):
        rng = self.rng
        if rng.random() < 0.5:
            return super().leaf(scope)
        left = rng.choice([self.term(self.level, scope), self.depth * 10])
        right = rng.choice([1, 2, self.term(self.toll, scope), 3 - self.term(self.level, scope)])
        return rng.choice([up.LT, up.LE, up.Equals, up.GE, up.GT])(left, right)

    def action(self):
        action, rng = super().action(), self.rng
        condition = self.condition(action.parameters, 0) if rng.random() < 0.3 else True
        change = rng.choice(
            [action.add_increase_effect, action.add_decrease_effect, action.add_effect]
        )
        change(self.term(self.level, action.parameters), 1, condition)
        if rng.random() < 0.5:
            change = rng.choice([action.add_increase_effect, action.add_decrease_effect])
            change(self.depth, Fraction(rng.choice([1, 2]), 10))
        return action


def apply(simulator, state, action, item):
    # `is_applicable` trips on a conditional change to a bounded number.
    with contextlib.suppress(UPInvalidActionError):
        return simulator.apply(state, action, [item])


def cheapest(problem):
    """Return the least cost of a plan by Dijkstra's algorithm, or None."""
    simulator, evaluator = UPSequentialSimulator(problem), StateEvaluator(problem)
    (metric,) = problem.quality_metrics
    atoms = [atom for fluent in problem.fluents for atom in get_all_fluent_exp(problem, fluent)]
    order = itertools.count()
    queue, done = [(0, next(order), simulator.get_initial_state())], set()
    while queue:
        cost, _, state = heapq.heappop(queue)
        if simulator.is_goal(state):
            return cost
        if (key := tuple(map(state.get_value, atoms))) in done:
            continue
        done.add(key)
        for action in problem.actions:
            (parameter,) = action.parameters
            for item in problem.objects(parameter.type):
                if (successor := apply(simulator, state, action, item)) is not None:
                    price = metric.get_action_cost(action).substitute({parameter: item})
                    total = cost + evaluator.evaluate(price, state).constant_value()
                    heapq.heappush(queue, (total, next(order), successor))
    return None
