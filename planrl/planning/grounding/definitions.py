"""Turns ground conditions into conjunctions of literals, by defining atoms with rules.

A disjunction becomes a derived atom. Rules are written only for the atoms that something reads.
"""

from collections import defaultdict
from collections.abc import Iterable

from planrl.planning.budget import Budget
from planrl.planning.grounding.assembly import Assembly
from planrl.planning.grounding.facts import Facts
from planrl.planning.notices import notify
from planrl.planning.pddl.arithmetic import no_value
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.logic import FALSE, Condition, join, negate
from planrl.planning.pddl.model import Atom, Formula, Junction, Literal, all_literals, to_pddl
from planrl.planning.pddl.strata import stratify
from planrl.planning.task import HELPER, NEVER_TRUE

_NOT = "not"
DEFINED = "a value for"  # No name in PDDL has a space.


def has_value(variable: Atom) -> Atom:
    """Return the atom that holds once a variable with no initial value has been assigned one."""
    return DEFINED, to_pddl(variable)


def notify_missing_value(term: str, step: str) -> None:
    notify(f"{no_value(term)}, so {step} can never be used")


class Definitions:
    """`levels` has the stratum of each rule that was added to the assembly, by its row."""

    def __init__(self, facts: Facts, assembly: Assembly) -> None:
        self._facts, self._assembly = facts, assembly
        self._strata = stratify(facts.problem)
        self._bodies: defaultdict[Atom, list[Condition]] = defaultdict(list)
        self.levels: dict[int, int] = {}

    def add_rule(self, head: Atom, body: Iterable[Condition]) -> None:
        """Record one way to derive an atom. It fails where it reads a number that has no value."""
        condition = join(True, body)
        self._bodies[head].append(join(True, [condition, *self.values_read(condition)]))

    def values_read(self, condition: Formula) -> list[Literal]:
        """Return the literals which say that every number that a condition reads has a value."""
        inequalities = self._facts.inequalities
        return [
            Literal(has_value(variable))
            for atom, _ in (all_literals([condition]) if inequalities else ())
            if atom in inequalities
            for variable in inequalities[atom].margin.weights
            if self._facts.lacks_value(variable)
        ]

    def literal(self, literal: Literal) -> Literal:
        """Make a positive literal of one that negates a comparison or a derived atom."""
        atom, positive = literal
        if not positive and atom[0] in self._strata:
            return Literal((_NOT, *atom))
        if not positive and atom in self._facts.inequalities:
            return Literal(self._facts.atom_of(self._facts.inequalities[atom].opposite()))
        return literal

    def literals(self, condition: Formula) -> list[Literal]:
        """Return literals that all hold just when the condition does."""
        return [
            self.literal(part) if isinstance(part, Literal) else self._name(part)
            for part in conjuncts([condition])
        ]

    def write_rules(self, budget: Budget, all_derived: bool) -> None:
        """Add the rules for each derived atom in the assembly, and for those that they read."""
        if not (self._bodies or self._strata):
            return
        self._assembly.ids(self._bodies if all_derived else ())
        for atom in budget.watch(self._assembly.atoms_as_they_come()):
            if atom[0] == _NOT:
                self._write_negation(atom[1:])
            elif atom in self._bodies:
                self._write(atom, self._bodies[atom])

    def _name(self, disjunction: Formula) -> Literal:
        assert isinstance(disjunction, Junction)
        if disjunction == FALSE:
            return Literal(NEVER_TRUE)
        # One string, which keeps its hash; a long tuple would be hashed again for each rule.
        atom = ("or", " ".join(map(_spell, disjunction.parts)))
        self._bodies[atom] = [disjunction]
        return Literal(atom)

    def _write_negation(self, atom: Atom) -> None:
        head, (level, is_recursive) = (_NOT, *atom), self._strata[atom[0]]
        if is_recursive:
            # Negating the rules would be wrong where they go round in a circle. So the negation
            # holds by default, and the atom deletes it; heuristics then take it to be free.
            self._add_row([], Literal(head), 0)
            self._add_row([Literal(atom)], Literal(head, False), level)
        else:
            self._write(head, [negate(join(False, self._bodies.get(atom, [])))])

    def _write(self, head: Atom, bodies: list[Condition]) -> None:
        definition = join(False, bodies)
        level = self._level(head)
        if head[0] == "or":
            level = max(self._level(self.literal(leaf).atom) for leaf in all_literals(bodies))
        choices: tuple[Formula, ...] = (definition,)
        if isinstance(definition, Junction) and not definition.conjunctive:
            choices = definition.parts
        for body in choices:
            self._add_row(self.literals(body), Literal(head), level)

    def _level(self, atom: Atom) -> int:
        if atom[0] == _NOT:
            return self._level(atom[1:]) + 1
        return self._strata[atom[0]].level if atom[0] in self._strata else 0

    def _add_row(self, body: list[Literal], head: Literal, level: int) -> None:
        self.levels[self._assembly.add_operator(HELPER, 0, body, [head])] = level


def _spell(condition: Formula) -> str:
    if isinstance(condition, Literal):
        return to_pddl(condition.atom if condition.positive else (_NOT, *condition.atom))
    assert isinstance(condition, Junction)
    return to_pddl(("and" if condition.conjunctive else "or", *map(_spell, condition.parts)))
