"""Random small problems as nested tuples, with their meaning worked out by brute force.

Nothing here uses the code under test: formulas are interpreted as the PDDL manual defines them.
A state is a set of atoms. It holds a number as ("=", term, value), and its derived atoms too.
"""

import functools
import heapq
import itertools
import operator
import random
from fractions import Fraction
from typing import NamedTuple

from tests.planning.helpers import tiny

MEMBERS = {"red": ["a", "b"], "blue": ["c"], "thing": ["a", "b", "c"], "none": []}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}
FUNCTIONS = "(:functions (x) (y ?x) (size ?x))"


class Action(NamedTuple):
    name: str
    parameters: dict
    precondition: tuple
    effect: tuple
    cost: float


class RandomProblem(NamedTuple):
    arities: dict
    actions: list
    initial: frozenset
    goal: tuple
    strata: tuple = ()  # Each is a list of rules: (predicate, parameters, body).

    def texts(self):
        predicates = [(name, *["?x", "?y"][:arity]) for name, arity in self.arities.items()]
        actions = [
            f"(:action {name} :parameters ({typed(parameters)}) :precondition {write(condition)}"
            f" :effect (and {write(effect)} (increase (total-cost) {cost})))"
            for name, parameters, condition, effect, cost in self.actions
        ]
        rules = [
            f"(:derived ({name} {typed(parameters)}) {write(body)})"
            for name, parameters, body in itertools.chain(*reversed(self.strata))
        ]
        return tiny(
            "(:types red blue none - thing) (:constants a b - red c - blue)"
            f"{write((':predicates', *predicates))} {FUNCTIONS} {' '.join(rules + actions)}",
            f"{write((':init', *sorted(self.initial)))} (:goal {write(self.goal)})"
            "(:metric minimize (total-cost))",
        )

    def completed(self, state):
        """Return the state with just those derived atoms that its other atoms give."""
        derived = {name for rules in self.strata for name, _, _ in rules}
        state = frozenset(atom for atom in state if atom[0] not in derived)
        for rules in self.strata:
            before = None
            while state != before:
                before = state
                state |= {
                    (name, *binding.values())
                    for name, parameters, body in rules
                    for binding in bindings(parameters, {})
                    if holds(body, state, binding)
                }
        return state

    def successors(self, state):
        """Map each applicable step to its cost and its next state."""
        found = {}
        for action in self.actions:
            for binding in bindings(action.parameters, {}):
                if holds(action.precondition, state, binding):
                    changes = list(effects(action.effect, state, binding))
                    if (after := changed(state, changes)) is not None:
                        found[action.name, *binding.values()] = action.cost, self.completed(after)
        return found

    def cheapest(self):
        """Return the least cost of a plan by Dijkstra's algorithm, or None."""
        order = itertools.count()
        queue, done = [(0, next(order), self.completed(self.initial))], set()
        while queue:
            cost, _, state = heapq.heappop(queue)
            if holds(self.goal, state, {}):
                return cost
            if state not in done:
                done.add(state)
                for step_cost, successor in self.successors(state).values():
                    heapq.heappush(queue, (cost + step_cost, next(order), successor))
        return None

    def cost_of(self, steps):
        """Run a plan, which must apply and reach the goal, and return its cost."""
        state, total = self.completed(self.initial), 0
        for step in steps:
            cost, state = self.successors(state)[step]
            total += cost
        assert holds(self.goal, state, {})
        return total


def typed(parameters):
    return " ".join(f"{name} - {kind}" for name, kind in parameters.items())


def write(formula):
    if isinstance(formula, dict):
        return f"({typed(formula)})"
    if isinstance(formula, Fraction):
        return str(float(formula))
    return f"({' '.join(map(write, formula))})" if isinstance(formula, tuple) else str(formula)


def bindings(parameters, outer):
    for values in itertools.product(*(MEMBERS[kind] for kind in parameters.values())):
        yield outer | dict(zip(parameters, values, strict=True))


def substitute(atom, binding):
    return tuple(binding.get(term, term) for term in atom)


def holds(formula, state, binding):
    match formula:
        case ("and" | "or") as head, *parts:
            return (all if head == "and" else any)(holds(part, state, binding) for part in parts)
        case "not", part:
            return not holds(part, state, binding)
        case "imply", premise, conclusion:
            return not holds(premise, state, binding) or holds(conclusion, state, binding)
        case ("forall" | "exists") as head, parameters, body:
            truths = (holds(body, state, inner) for inner in bindings(parameters, binding))
            return (all if head == "forall" else any)(truths)
        case "=", str(left), str(right):
            return binding.get(left, left) == binding.get(right, right)
        case symbol, left, right if symbol in COMPARISONS:
            return COMPARISONS[symbol](value(left, state, binding), value(right, state, binding))
    return substitute(formula, binding) in state


def value(expression, state, binding):
    if not isinstance(expression, tuple):
        return Fraction(expression)
    if expression[0] in ARITHMETIC:
        operands = [value(part, state, binding) for part in expression[1:]]
        return functools.reduce(ARITHMETIC[expression[0]], operands)
    key = "=", substitute(expression, binding)
    return next(Fraction(atom[2]) for atom in state if atom[:2] == key)


def changed(state, changes):
    """Return the state after simultaneous changes, or None if two of them clash."""
    deleted = {atom for atom, change in changes if change is False}
    added = {atom for atom, change in changes if change is True}
    for term in {term for term, change in changes if isinstance(change, tuple)}:
        updates = [change for other, change in changes if other == term]
        old = value(term, state, {})
        if all(kind == "increase" for kind, _ in updates):
            new = old + sum(amount for _, amount in updates)
        elif len(set(updates)) == 1:
            new = updates[0][1]
        else:
            return None
        deleted.add(("=", term, old))
        added.add(("=", term, new))
    return (state - deleted) | added


def effects(formula, state, binding):
    match formula:
        case "and", *parts:
            for part in parts:
                yield from effects(part, state, binding)
        case "forall", parameters, body:
            for inner in bindings(parameters, binding):
                yield from effects(body, state, inner)
        case "when", condition, body:
            if holds(condition, state, binding):
                yield from effects(body, state, binding)
        case ("increase" | "assign") as kind, term, amount:
            yield substitute(term, binding), (kind, value(amount, state, binding))
        case "decrease", term, amount:
            yield substitute(term, binding), ("increase", -value(amount, state, binding))
        case "not", atom:
            yield substitute(atom, binding), False
        case _:
            yield substitute(formula, binding), True


def propositional(seed):
    """STRIPS with negative conditions over a few atoms, and many deletes."""
    rng = random.Random(seed)
    atoms = [(f"p{index}",) for index in range(rng.randint(4, 9))]

    def conjunction(least, most, negative):
        chosen = rng.choices(atoms, k=rng.randint(least, most))
        return "and", *[("not", atom) if rng.random() < negative else atom for atom in chosen]

    actions = [
        Action(f"o{index}", {}, conjunction(0, 3, 0.2), conjunction(2, 4, 0.5), random_cost(rng))
        for index in range(rng.randint(4, 14))
    ]
    initial = frozenset(rng.sample(atoms, rng.randint(0, 3)))
    goal = "and", *[("not", a) if rng.random() < 0.1 else a for a in rng.sample(atoms, 4)]
    return RandomProblem({name: 0 for (name,) in atoms}, actions, initial, goal)


class Lifted:
    """Typed actions over three objects. Above depth 0, formulas use every connective."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.arities = {"p": 0, "q": 1, "r": 1, "s": 1, "link": 2}

    def term(self, variables):
        return self.rng.choice([*variables, *variables, *"abc"])

    def literal(self, variables, names):
        name = self.rng.choice(names)
        terms = [self.term(variables) for _ in range(self.arities.get(name, 2))]
        return ("not", (name, *terms)) if self.rng.random() < 0.3 else (name, *terms)

    def test(self, variables):
        return self.literal(variables, [*self.arities, "="])

    def change(self, variables):
        return self.literal(variables, "pqr")

    def quantified(self, head, make, variables, depth):
        name = self.rng.choice(["?x", "?z"])
        return head, {name: self.rng.choice(list(MEMBERS))}, make([*variables, name], depth - 1)

    def condition(self, variables, depth):
        heads = ["and", "or", "imply", "not", "forall", "exists", "", ""]
        head = self.rng.choice(heads) if depth else ""
        if head in ("forall", "exists"):
            return self.quantified(head, self.condition, variables, depth)
        if head:
            return head, *[self.condition(variables, depth - 1) for _ in range(1 + (head != "not"))]
        return self.test(variables)

    def effect(self, variables, depth):
        head = self.rng.choice(["forall", "when", ""]) if depth else ""
        if head == "when":
            return head, self.condition(variables, depth - 1), self.effect(variables, depth - 1)
        if head:
            return self.quantified(head, self.effect, variables, depth)
        return self.change(variables)

    def action(self, name, depth):
        rng = self.rng
        variables = ["?x", "?y"][: rng.randint(0, 2)]
        parameters = {variable: rng.choice(["red", "thing", "thing"]) for variable in variables}
        conditions = [self.condition(variables, depth) for _ in range(rng.randint(0, 3))]
        changes = [self.effect(variables, depth) for _ in range(3)]
        return Action(name, parameters, ("and", *conditions), ("and", *changes), random_cost(rng))

    def initial(self):
        return frozenset(
            (name, *terms)
            for name in ("p", "q", "r", "s", "link")
            for terms in itertools.product("abc", repeat=self.arities[name])
            if self.rng.random() < (0.2 if name in "pqr" else 0.5)
        )

    def problem(self, depth):
        goal = "and", self.condition([], depth), self.literal([], "qr"), self.literal([], "qr")
        actions = [self.action(f"o{index}", depth) for index in range(4)]
        return RandomProblem(self.arities, actions, self.initial(), goal)


class Derived(Lifted):
    """Three strata of rules, each of which may read those below it in any way, and itself."""

    def problem(self, depth):
        strata = []
        for names in (["path"], ["odd", "even"], ["top"]):
            parameters = dict.fromkeys(["?x", "?y"][: 1 + (names == ["path"])], "thing")
            rules = [(name, parameters, self.condition([*parameters], depth)) for name in names]
            for name, other in zip(names, reversed(names), strict=True):
                step = ("and", self.condition(["?x", "?w"], 0), ("link", "?x", "?w"))
                rest = (other, "?w", *list(parameters)[1:])
                if self.rng.random() < 0.6:
                    quantifier, connective = self.rng.choice(
                        [("exists", "and"), ("forall", "imply")]
                    )
                    body = quantifier, {"?w": "thing"}, (connective, step, rest)
                    rules.append((name, parameters, body))
            self.arities |= dict.fromkeys(names, len(parameters))
            strata.append(rules)
        problem = super().problem(depth)
        goal = *problem.goal[:-1], self.literal([], ["path", "odd", "top"])
        return problem._replace(strata=tuple(strata), goal=goal)


class Numeric(Lifted):
    """Numbers in tenths, which floats cannot hold. Past small limits nothing applies."""

    TENTH = Fraction(1, 10)

    def variable(self, variables):
        return self.rng.choice([("x",), ("y", self.term(variables))])

    def expression(self, variables):
        rng, size = self.rng, ("size", self.term(variables))
        constant, variable = rng.randint(0, 3) * self.TENTH, self.variable(variables)
        scaled = "/", ("*", variable, 2), -2
        return rng.choice([constant, self.TENTH, size, variable, ("+", scaled, size, constant)])

    def test(self, variables):
        if self.rng.random() < 0.5:
            return super().test(variables)
        return (
            self.rng.choice(list(COMPARISONS)),
            self.variable(variables),
            self.expression(variables),
        )

    def change(self, variables):
        if self.rng.random() < 0.5:
            return super().change(variables)
        kind = self.rng.choice(["increase", "increase", "decrease", "assign"])
        return kind, self.variable(variables), self.expression(variables)

    def action(self, name, depth):
        action = super().action(name, depth)
        limits = [
            ("forall", {"?z": "thing"}, ("and", (">=", term, 0), ("<", term, 3 * self.TENTH)))
            for term in (("x",), ("y", "?z"))
        ]
        return action._replace(precondition=(*action.precondition, *limits))

    def initial(self):
        terms = [("x",), *itertools.product(["y", "size"], "abc")]
        return super().initial() | {("=", t, self.rng.randint(0, 2) * self.TENTH) for t in terms}

    def problem(self, depth):
        problem = super().problem(depth)
        comparison = self.rng.choice(list(COMPARISONS)), self.variable([]), self.expression([])
        return problem._replace(goal=(*problem.goal[:-1], comparison))


class DerivedNumeric(Derived, Numeric):
    pass


def lifted(seed, depth):
    return Lifted(seed).problem(depth)


def random_cost(rng):
    return rng.choice([0, 1, 1, 2, 2.5, 7])
