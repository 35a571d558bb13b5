"""Orders derived predicates so that each is complete before a rule reads its negation."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from planrl.planning.pddl.model import Problem, all_literals, changed_predicates


class Stratum(NamedTuple):
    """Predicates that are defined by one another share a `level`, counted from 1."""

    level: int
    is_recursive: bool


def stratify(problem: Problem) -> dict[str, Stratum]:
    """Return each derived predicate's stratum, or raise InputError if its meaning is unclear."""
    reads: dict[str, list[str]] = {rule.name: [] for rule in problem.rules}
    readers: dict[str, list[str]] = {name: [] for name in reads}
    for rule in problem.rules:
        for (name, *_), _ in all_literals(rule.preconditions):
            if name in reads:
                reads[rule.name].append(name)
                readers[name].append(rule.name)
    # Kosaraju's algorithm for strongly connected components.
    strata: dict[str, Stratum] = {}
    seen: set[str] = set()
    for name in reversed(list(_post_order(readers, readers, set()))):
        if group := set(_post_order([name], reads, seen)):
            is_recursive = not group.isdisjoint(reads[name])
            strata |= dict.fromkeys(group, Stratum(len(strata) + 1, is_recursive))
    _check(problem, strata)
    return strata


def _post_order(
    roots: Iterable[str], edges: Mapping[str, list[str]], seen: set[str]
) -> Iterator[str]:
    pending = [(root, False) for root in roots]
    while pending:
        name, is_finished = pending.pop()
        if is_finished:
            yield name
        elif name not in seen:
            seen.add(name)
            pending += [(name, True), *((other, False) for other in edges[name])]


def _check(problem: Problem, strata: Mapping[str, Stratum]) -> None:
    for rule in problem.rules:
        for (name, *_), positive in all_literals(rule.preconditions):
            if not positive and strata.get(name) == strata[rule.name]:
                raise rule.source.error(
                    f"the derived predicates are not stratified: the rule for {rule.name} needs "
                    f"{name} to be false, and {name} depends on {rule.name}"
                )
    for schema in problem.schemas:
        for name in changed_predicates(schema.effects):
            if name in strata:
                message = f"{name} is derived, so action {schema.name} cannot change it"
                raise schema.source.error(message)
