"""Turns a goal into a list of literals.

In a STRIPS task, each disjunction in it becomes an atom of our own. A free helper operator adds
that atom wherever the disjunction holds, and any operator that could make it false deletes the
atom. So n disjunctions cost n atoms, where multiplying them out would make 2**n goals.
"""

from collections import defaultdict

from planrl.planning.grounding.assembly import Assembly
from planrl.planning.grounding.cases import Assignment, satisfy
from planrl.planning.grounding.expansion import expanded_size, literals, simplify
from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.size import check_expansion
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.model import Atom, Formula, Literal, to_pddl
from planrl.planning.task import HELPER, NEVER_TRUE


def goal_parts(goal: tuple[Formula, ...], facts: Facts, initial_only: bool) -> tuple[Formula, ...]:
    """Return a goal as a conjunction of ground literals and disjunctions."""
    check_expansion(expanded_size(goal, facts))
    # A static literal that fails stays, as an atom that nothing changes, so that it can be named.
    # A negative one would hold in any state but the initial one, since those list no static facts.
    return conjuncts(
        formula
        if isinstance(formula, Literal)
        and not facts.agrees_with(formula)
        and (initial_only or formula.positive)
        else simplify(formula, {}, facts)
        for formula in goal
    )


def compile_goal(parts: tuple[Formula, ...], assembly: Assembly) -> list[Literal]:
    """Return the goal of a STRIPS task. Every other operator must be in `assembly` already."""
    goal = literals(parts)
    spoilt_by: defaultdict[Literal, list[Atom]] = defaultdict(list)
    for part in parts:
        if not isinstance(part, Literal):
            ways = satisfy(part, [{}])
            # One string, which keeps its hash; a long tuple would be hashed again for each way.
            flag = ("or", " ".join(map(_spell_way, ways))) if ways else NEVER_TRUE
            goal.append(Literal(flag))
            for way in ways:
                assembly.add_operator(HELPER, 0, way.items(), [Literal(flag)])
                for atom, positive in way.items():
                    spoilt_by[Literal(atom, not positive)].append(flag)
    assembly.delete_alongside(spoilt_by)
    return goal


def _spell_way(way: Assignment) -> str:
    words = [to_pddl(atom if positive else ("not", *atom)) for atom, positive in way.items()]
    return words[0] if len(words) == 1 else to_pddl(("and", *words))
