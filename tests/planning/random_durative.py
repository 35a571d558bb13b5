"""Random durative actions, with their meaning worked out one happening at a time."""

from typing import NamedTuple

from tests.planning.helpers import tiny
from tests.planning.random_tasks import (
    FUNCTIONS,
    RandomProblem,
    bindings,
    changed,
    effects,
    holds,
    typed,
    value,
    write,
)


class Durative(NamedTuple):
    name: str
    parameters: dict
    duration: object
    at_start: tuple
    over_all: tuple
    at_end: tuple
    early: tuple
    late: tuple

    def text(self):
        conditions = zip(("at start", "over all", "at end"), self[3:6], strict=True)
        return (
            f"(:durative-action {self.name} :parameters ({typed(self.parameters)})"
            f" :duration (= ?duration {write(self.duration)})"
            f" :condition {write(('and', *conditions))}"
            f" :effect {write(('and', ('at start', self.early), ('at end', self.late)))})"
        )


class TemporalProblem(RandomProblem):
    def texts(self):
        arguments = ["?x - thing", "?y - thing"]
        predicates = [(name, *arguments[:arity]) for name, arity in self.arities.items()]
        # unified-planning's validator wants a type for each argument, and a value for each number.
        has_numbers = any(atom[0] == "=" for atom in self.initial)
        functions = FUNCTIONS.replace("?x", "?x - thing") if has_numbers else ""
        rules = [
            f"(:derived ({name} {typed(parameters)}) {write(body)})"
            for stratum in self.strata
            for name, parameters, body in stratum
        ]
        return tiny(
            "(:requirements :typing :durative-actions)"
            "(:types red blue none - thing) (:constants a b - red c - blue)"
            f"{write((':predicates', *predicates))} {functions}"
            f"{' '.join(rules + [action.text() for action in self.actions])}",
            f"{write((':init', *sorted(self.initial)))} (:goal {write(self.goal)})",
        )

    def successors(self, state):
        found = {}
        for action in self.actions:
            for binding in bindings(action.parameters, {}):
                if not holds(action.at_start, state, binding):
                    continue
                during = self.after(action.early, state, binding)
                if during is None or not holds(("and", *action[4:6]), during, binding):
                    continue
                after = self.after(action.late, during, binding)
                if after is not None and (duration := value(action.duration, state, binding)) >= 0:
                    found[action.name, *binding.values()] = duration, after
        return found

    def after(self, effect, state, binding):
        after = changed(state, list(effects(effect, state, binding)))
        return None if after is None else self.completed(after)


def temporal(maker, depth):
    """Give the actions of one of the makers of `random_tasks` a start and an end."""
    problem, rng, actions = maker.problem(depth), maker.rng, []
    for name, parameters, precondition, (_, *changes), _ in problem.actions:
        variables = list(parameters)
        over_all, at_end = (
            ("and", *[maker.condition(variables, depth) for _ in range(rng.random() < 0.5)])
            for _ in range(2)
        )
        duration = rng.choice([1, 2, 5])
        if hasattr(maker, "variable") and rng.random() < 0.5:
            duration = "+", 1, maker.variable(variables)
        # Effects that clash rule a step out, so each time has at most one that may be numeric.
        early, late = (("and", change, maker.literal(variables, "pqr")) for change in changes[:2])
        actions.append(
            Durative(name, parameters, duration, precondition, over_all, at_end, early, late)
        )
    return TemporalProblem(*problem._replace(actions=actions, goal=problem.goal[:3]))
