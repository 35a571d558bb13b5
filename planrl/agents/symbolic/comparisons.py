"""Lets one ground task serve a goal's comparisons, whatever numbers they compare with.

The *form* of (>= (wood) 2) is (">=", "wood"). It is ground as a comparison of (wood) with its
*bound*: a variable of the same name as the form, which no operator changes and the goal sets. The
form of (>= (wood) (stone)) is (">=", "wood", "=", "stone"), and has no bound.
"""

from collections.abc import Iterable

from planrl.agents.symbolic.facts import Fact
from planrl.planning.pddl.model import EQUALS, Atom, Formula, FunctionTerm, Literal, compare

BOUNDS = "<", "<=", ">=", ">"


def forms_of(goal: Iterable[Fact]) -> dict[Atom, float | None]:
    """Return each atom of a goal, and each form of a comparison with its tightest bound."""
    forms: dict[Atom, float | None] = {}
    for atom, _, symbol, other in goal:
        if not symbol:
            forms[atom] = None
            continue
        for half in (">=", "<=") if symbol == EQUALS else (symbol,):
            if isinstance(other, float):
                known, tightest = forms.get((half, *atom)), max if ">" in half else min
                forms[half, *atom] = other if known is None else tightest(known, other)
            else:
                forms[half, *atom, EQUALS, *other] = None
    return forms


def formula_of(form: Atom) -> Formula:
    if form[0] not in BOUNDS:
        return Literal(form)
    left, right = sides_of(form)
    return compare(form[0], FunctionTerm(left), FunctionTerm(right))


def sides_of(form: Atom) -> tuple[Atom, Atom]:
    if EQUALS not in form:
        return form[1:], form
    return form[1 : form.index(EQUALS)], form[form.index(EQUALS) + 1 :]
