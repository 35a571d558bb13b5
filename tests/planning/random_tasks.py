"""Random small problems as nested tuples, with their meaning worked out by brute force.

Nothing here uses the code under test: formulas are interpreted as the PDDL manual defines them.
"""

import heapq
import itertools
import random
from typing import NamedTuple

from tests.planning.helpers import tiny

MEMBERS = {"red": ["a", "b"], "blue": ["c"], "thing": ["a", "b", "c"], "none": []}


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

    def texts(self):
        predicates = [(name, *["?x", "?y"][:arity]) for name, arity in self.arities.items()]
        actions = [
            f"(:action {name} :parameters ({typed(parameters)}) :precondition {write(condition)}"
            f" :effect (and {write(effect)} (increase (total-cost) {cost})))"
            for name, parameters, condition, effect, cost in self.actions
        ]
        return tiny(
            "(:types red blue none - thing) (:constants a b - red c - blue)"
            f"{write((':predicates', *predicates))} {' '.join(actions)}",
            f"{write((':init', *sorted(self.initial)))} (:goal {write(self.goal)})"
            "(:metric minimize (total-cost))",
        )

    def successors(self, state):
        """Map each applicable step to its cost and its next state."""
        found = {}
        for action in self.actions:
            for binding in bindings(action.parameters, {}):
                if holds(action.precondition, state, binding):
                    changes = list(effects(action.effect, state, binding))
                    deleted = {atom for atom, positive in changes if not positive}
                    added = {atom for atom, positive in changes if positive}
                    found[action.name, *binding.values()] = action.cost, (state - deleted) | added
        return found

    def cheapest(self):
        """Return the least cost of a plan by Dijkstra's algorithm, or None."""
        order = itertools.count()
        queue, done = [(0, next(order), self.initial)], set()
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
        state, total = self.initial, 0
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
    return formula if isinstance(formula, str) else f"({' '.join(map(write, formula))})"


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
        case "=", left, right:
            return binding.get(left, left) == binding.get(right, right)
    return substitute(formula, binding) in state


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


def lifted(seed, depth):
    """Typed actions over three objects. Above `depth` 0, formulas use every connective."""
    rng = random.Random(seed)
    arities = {"p": 0, "q": 1, "r": 1, "s": 1, "link": 2}

    def literal(variables, names):
        name = rng.choice(names)
        terms = rng.choices([*variables, *variables, *"abc"], k=arities.get(name, 2))
        return ("not", (name, *terms)) if rng.random() < 0.3 else (name, *terms)

    def quantified(head, make, variables, depth):
        name = rng.choice(["?x", "?z"])
        return head, {name: rng.choice(list(MEMBERS))}, make([*variables, name], depth - 1)

    def condition(variables, depth):
        head = (
            rng.choice(["and", "or", "imply", "not", "forall", "exists", "", ""]) if depth else ""
        )
        if head in ("forall", "exists"):
            return quantified(head, condition, variables, depth)
        if head:
            return head, *[condition(variables, depth - 1) for _ in range(1 + (head != "not"))]
        return literal(variables, [*arities, "="])

    def effect(variables, depth):
        head = rng.choice(["forall", "when", ""]) if depth else ""
        if head == "when":
            return head, condition(variables, depth - 1), effect(variables, depth - 1)
        if head:
            return quantified(head, effect, variables, depth)
        return literal(variables, "pqr")

    def action(name):
        variables = ["?x", "?y"][: rng.randint(0, 2)]
        parameters = {variable: rng.choice(["red", "thing", "thing"]) for variable in variables}
        conditions = [condition(variables, depth) for _ in range(rng.randint(0, 3))]
        changes = [effect(variables, depth) for _ in range(3)]
        return Action(name, parameters, ("and", *conditions), ("and", *changes), random_cost(rng))

    initial = frozenset(
        (name, *terms)
        for name, arity in arities.items()
        for terms in itertools.product("abc", repeat=arity)
        if rng.random() < (0.2 if name in "pqr" else 0.5)
    )
    goal = "and", condition([], depth), literal([], "qr"), literal([], "qr")
    return RandomProblem(arities, [action(f"o{index}") for index in range(4)], initial, goal)


def random_cost(rng):
    return rng.choice([0, 1, 1, 2, 2.5, 7])
