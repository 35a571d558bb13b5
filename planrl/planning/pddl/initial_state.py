"""Reads a problem's facts and initial values."""

import difflib
from typing import NamedTuple

from planrl.errors import InputError
from planrl.planning.notices import notify
from planrl.planning.pddl.formulas import FormulaReader, read_number, unsupported
from planrl.planning.pddl.metric import Metric
from planrl.planning.pddl.model import (
    EQUALS,
    Atom,
    Problem,
    all_updates,
    expressions,
    function_terms,
    to_pddl,
)
from planrl.planning.pddl.syntax import Node


class FaultyValues(NamedTuple):
    """The first fault among the initial values of one function, and the terms that have any."""

    error: InputError
    terms: list[Atom]


def read_initial_state(sections: list[Node], problem: Problem) -> dict[str, FaultyValues]:
    """Return the faults of initial values by function. They matter only if something uses it."""
    reader = FormulaReader(problem, "the initial state")
    truths: dict[Atom, bool] = {}
    faults: dict[str, FaultyValues] = {}
    derived = {rule.name for rule in problem.rules}
    for section in sections:
        for node in _facts(section):
            if (head := node.head) == EQUALS:
                _read_value(node, reader, faults)
            elif head == "at" and isinstance(node[-1], Node):
                raise unsupported(node, "timed initial literals")
            else:
                atom, positive = reader.literal(node)
                if atom[0] in derived:
                    raise node.error(f"{atom[0]} is derived, so the initial state cannot give it")
                if truths.setdefault(atom, positive) != positive:
                    raise node.error(f"{to_pddl(atom)} is both true and false in the initial state")
    problem.initial = [atom for atom, positive in truths.items() if positive]
    return faults


def report_faulty_values(
    faults: dict[str, FaultyValues], problem: Problem, metric: Metric | None
) -> None:
    """Raise the fault of a function that is used, or that looks like a misspelling of one."""
    if not faults:
        return
    formulas = problem.formulas + [f for each in problem.durative.values() for f in each.formulas]
    read = function_terms([*expressions(formulas), metric.measure if metric else 0])
    used = {term[0] for term in [*read, *(update.target for update in all_updates(formulas))]}
    for name, (error, terms) in faults.items():
        meant = [] if name in problem.functions else difflib.get_close_matches(name, used)
        lacking = [(other, *term[1:]) for other in meant for term in terms]
        if name in used or not all(term in problem.function_values for term in lacking):
            raise error
        notify(f"{error}; nothing uses {name}, so the value is ignored")


def _facts(section: Node) -> list[Node]:
    """Return the items of (:init ...), which people sometimes wrap in (and ...)."""
    nodes = section.children(1, "an atom in parentheses")
    return _facts(nodes[0]) if len(nodes) == 1 and nodes[0].head == "and" else nodes


def _read_value(node: Node, reader: FormulaReader, faults: dict[str, FaultyValues]) -> None:
    node.require_end(3)
    value, problem = read_number(node, 2), reader.problem
    written = node[1] if isinstance(node[1], Node) else [node[1]]
    term = tuple([word for word in written if isinstance(word, str)])
    if not term or len(term) < len(written):
        raise node.expected("a function term, such as (distance a b)", 1)
    if fault := problem.find_fault(term, problem.functions, {}, reader.place):
        message = fault.message
    elif problem.function_values.setdefault(term, value) != value:
        message = f"{to_pddl(term)} has two values in the initial state"
    else:
        return
    # Finding the line takes a pass over the file, so only a function's first fault gets an error.
    if term[0] not in faults:
        faults[term[0]] = FaultyValues(node.error(message), [])
    faults[term[0]].terms.append(term)
