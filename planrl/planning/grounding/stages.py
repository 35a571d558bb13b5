"""Runs an instance as a chain of operators, where its cases would be too many (after Nebel 2000).

n independent conditional effects or disjunctions make 2**n cases, but only n stages of two cases
each. The first stage is the step of the plan, and the others are free helpers. While a chain runs,
BUSY holds and bars everything else; one more atom tells whose chain it is, and another the stage.
"""

from collections import defaultdict
from collections.abc import Iterator

from planrl.planning.grounding.cases import Case, cases
from planrl.planning.grounding.expansion import Instance, literals
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.logic import FALSE, TRUE, Condition, join
from planrl.planning.pddl.model import Atom, Junction, Literal, all_literals
from planrl.planning.task import BUSY

# Names with a space, which none in PDDL can have.
_OWNER, _STAGE = "chain of", "chain at"

# Up to this many choices in one instance, search does better with the cases.
MAX_CHOICES = 6


def split(instance: Instance) -> list[Instance]:
    """Return stages that, run in order, do what the instance does. With few choices it is one."""
    conditions = conjuncts([instance.precondition])
    disjunctions = [part for part in conditions if isinstance(part, Junction)]
    choices = len(disjunctions) + len(instance.effects.keys() - {TRUE})
    if choices <= MAX_CHOICES or instance.precondition == FALSE:
        return [instance]
    tests = [join(True, literals(conditions)), *disjunctions]
    return [Instance(test, {}) for test in tests] + [
        Instance(TRUE, effects) for effects in _independent_effects(instance)
    ]


def chain(stages: list[Instance], owner: Atom) -> Iterator[tuple[bool, Case]]:
    """Yield the cases of each stage, linked to the next, and whether they start the chain."""
    running = [BUSY, (_OWNER, *owner)]
    marks = [[], *([*running, (_STAGE, str(at))] for at in range(1, len(stages))), []]
    for stage, before, after in zip(stages, marks, marks[1:], strict=False):
        links = [Literal(atom, atom in after) for atom in sorted({*before} ^ {*after})]
        for preconditions, effects in cases(stage):
            yield not before, Case(preconditions | dict.fromkeys(before, True), (*effects, *links))


def _independent_effects(instance: Instance) -> list[dict[Condition, list[Literal]]]:
    """Part the effects so that no part changes what a later one tests, or undoes its changes."""
    conditional = {test: group for test, group in instance.effects.items() if test != TRUE}
    written = {literal for group in instance.effects.values() for literal in group}
    read = {atom for atom, _ in all_literals(conditional)}
    contested = {
        atom
        for group in conditional.values()
        for atom, positive in group
        if atom in read or (atom, not positive) in written
    }
    touched = {
        test: [atom for atom, _ in all_literals([test, *group]) if atom in contested]
        for test, group in conditional.items()
    }
    part_of = _components(touched)
    parts: defaultdict[Condition, dict[Condition, list[Literal]]] = defaultdict(dict)
    for test, group in conditional.items():
        parts[part_of[test]][test] = group
    # What always happens comes last, unless a conditional effect contests its atom.
    for literal in instance.effects.get(TRUE, []):
        parts[part_of.get(literal.atom, TRUE)].setdefault(TRUE, []).append(literal)
    return list(parts.values())


def _components(touched: dict[Condition, list[Atom]]) -> dict[Atom | Condition, Condition]:
    """Map conditions and atoms to the first condition that they are tied to through atoms."""
    neighbours: defaultdict[Atom | Condition, list[Atom | Condition]] = defaultdict(list)
    for test, atoms in touched.items():
        neighbours[test] += atoms
        for atom in atoms:
            neighbours[atom].append(test)
    first_of: dict[Atom | Condition, Condition] = {}
    for first in touched:
        pending: list[Atom | Condition] = [first]
        while pending:
            if (node := pending.pop()) not in first_of:
                first_of[node] = first
                pending += neighbours[node]
    return first_of
