"""Reads a domain and a problem, section by section, into one checked `Problem`.

`:requirements` is never consulted: a feature is accepted or refused where it is used.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from planrl.planning.pddl import declarations
from planrl.planning.pddl.arithmetic import check_linear
from planrl.planning.pddl.formulas import (
    FormulaReader,
    conjuncts,
    read_number,
    unsupported,
)
from planrl.planning.pddl.metric import TOTAL_TIME, Metric, set_costs
from planrl.planning.pddl.model import (
    EQUALS,
    OBJECT,
    TOTAL_COST,
    Arithmetic,
    Atom,
    Literal,
    Problem,
    Schema,
    to_pddl,
)
from planrl.planning.pddl.strata import stratify
from planrl.planning.pddl.syntax import Node, Source, describe, parse

_SECTIONS = {
    "domain": (
        *(":requirements", ":types", ":constants", ":predicates", ":functions"),
        *(":derived", ":action"),
    ),
    "problem": (":domain", ":requirements", ":objects", ":init", ":goal", ":metric", ":length"),
}
_UNSUPPORTED_SECTIONS = {
    ":durative-action": "durative actions",
    ":axiom": "axioms in the form of PDDL 1.2 (write :derived)",
    ":constraints": "trajectory constraints",
    ":process": "processes",
    ":event": "events",
    ":task": "hierarchical tasks",
    ":method": "hierarchical tasks",
    ":htn": "hierarchical tasks",
}
_ACTION_KEYS = (":parameters", ":precondition", ":effect")


class _File(NamedTuple):
    define: Node
    name: str
    sections: defaultdict[str, list[Node]]


def read(domain: Source, problem: Source | None) -> Problem:
    """Parse and check PDDL.

    Args:
        domain: A path or a `Text`.
        problem: Likewise. With None there is no goal, no fact, and no object but the constants.

    Returns:
        The domain and the problem together.

    Raises:
        InputError: It gives the file and the line of the first fault.

    Example:
        names = [schema.name for schema in read("domain.pddl", "problem.pddl").schemas]
    """
    domain_file, problem_file = (
        _open_alone(domain) if problem is None else _open_both(domain, problem)
    )
    result = Problem(domain_file.name, problem_file.name)
    _read_declarations(domain_file, problem_file, result)
    result.rules = [_read_rule(section, result) for section in domain_file.sections[":derived"]]
    _read_actions(domain_file.sections[":action"], result)
    _read_initial_state(problem_file.sections[":init"], result)
    if problem is not None:
        _read_goal(problem_file, result)
    _read_metric(_at_most_one(problem_file, ":metric"), result)
    check_linear(result, next(iter(problem_file.sections[":goal"]), problem_file.define))
    stratify(result)
    return result


def _open_alone(domain: Source) -> tuple[_File, _File]:
    file = _open(_find_define(parse(domain)), "domain")
    return file, file._replace(sections=defaultdict(list))


def _open_both(domain: Source, problem: Source) -> tuple[_File, _File]:
    first, second = _find_define(parse(domain)), _find_define(parse(problem))
    if (_kind(first), _kind(second)) == ("problem", "domain"):
        raise first.error(
            "the domain and problem files are swapped: "
            f"give the domain, {second.text.name}, first and this problem second"
        )
    domain_file, problem_file = _open(first, "domain"), _open(second, "problem")
    for section in problem_file.sections[":domain"]:
        section.require_end(2)
        if section.word(1, "the domain's name") != domain_file.name:
            raise section.expected(f"the domain {domain_file.name} of {first.text.name}", 1)
    return domain_file, problem_file


def _find_define(root: Node) -> Node:
    # Files from the first competitions open with Lisp's (in-package ...).
    first = int(bool(root) and isinstance(root[0], Node) and root[0].head == "in-package")
    if len(root) == first:
        raise root.error("expected (define ...), found the end of the file", first)
    define = root.child(first, "(define ...)")
    if define.head != "define":
        raise root.expected("(define ...)", first)
    if len(root) > first + 1:
        raise root.expected("the end of the file after (define ...)", first + 1)
    return define


def _kind(define: Node) -> str:
    return define.child(1, "(domain NAME) or (problem NAME)").head


def _open(define: Node, kind: str) -> _File:
    if _kind(define) != kind:
        raise define.expected(f"({kind} NAME), as this was given as the {kind} file", 1)
    title = define.child(1, f"({kind} NAME)")
    title.require_end(2)
    file = _File(define, title.word(1, f"the {kind}'s name"), defaultdict(list))
    for section in define.children(2, "a section in parentheses"):
        if section.head in _UNSUPPORTED_SECTIONS:
            raise unsupported(section, _UNSUPPORTED_SECTIONS[section.head])
        if section.head not in _SECTIONS[kind]:
            raise section.expected(f"one of {', '.join(_SECTIONS[kind])}", 0)
        file.sections[section.head].append(section)
    return file


def _read_declarations(domain_file: _File, problem_file: _File, problem: Problem) -> None:
    # Objects come before actions, since many domains use objects that only the problem declares.
    for file, keyword, read_section in (
        (domain_file, ":types", declarations.read_types),
        (domain_file, ":constants", declarations.read_objects),
        (domain_file, ":predicates", declarations.read_predicates),
        (domain_file, ":functions", declarations.read_functions),
        (problem_file, ":objects", declarations.read_objects),
    ):
        for section in file.sections[keyword]:
            read_section(section, problem)
        if keyword == ":constants":
            problem.constants = list(problem.objects)
    problem.functions.setdefault(TOTAL_COST, ())
    for section in domain_file.sections[":requirements"] + problem_file.sections[":requirements"]:
        for index in range(1, len(section)):
            section.word(index, "a requirement, such as :strips")


def _read_actions(sections: list[Node], problem: Problem) -> None:
    schemas: dict[str, Schema] = {}
    for section in sections:
        schema = read_action(section, problem)
        if schemas.setdefault(schema.name, schema) is not schema:
            raise section.error(f"the action {schema.name} is defined twice")
    problem.schemas = list(schemas.values())


def read_action(section: Node, problem: Problem) -> Schema:
    name = declarations.read_name(section, 1, "the action's name")
    parts: dict[str, Node] = {}
    for index in range(2, len(section), 2):
        allowed = [key for key in _ACTION_KEYS if key not in parts]
        key = section[index]
        if isinstance(key, Node) and section[index - 2] in (":precondition", ":effect"):
            message = f"in action {name}: expected (and ...) around the parts of its"
            raise key.error(f"{message} {section[index - 2]}, found {describe(key)} outside")
        if key not in allowed:
            raise section.expected(f"{' or '.join(allowed) or ')'} in action {name}", index)
        parts[str(key)] = section.child(index + 1, f"a list after {key}")
    listed, condition, effect = (parts.get(key, Node()) for key in _ACTION_KEYS)
    parameters = declarations.read_parameters(listed, problem)
    reader = FormulaReader(problem, f"action {name}").within(parameters)
    preconditions = conjuncts([reader.condition(condition)])
    effects = conjuncts([reader.effect(effect)])
    return Schema(name, parameters, preconditions, effects, (), section)


def _read_rule(section: Node, problem: Problem) -> Schema:
    section.require_end(3)
    head = section.child(1, "a predicate with its variables, such as (above ?x ?y)")
    name = declarations.read_name(head, 0, "a predicate")
    parameters = declarations.read_parameters(head, problem, first=1)
    atom, place = (name, *(variable for variable, _ in parameters)), f"the rule for {name}"
    if fault := problem.find_fault(atom, problem.predicates, dict(parameters), place):
        raise head.error(fault.message)
    # A variable with no type of its own has the one that the predicate declares.
    parameters = tuple(
        parameter._replace(type=declared) if parameter.type == OBJECT else parameter
        for parameter, declared in zip(parameters, problem.predicates[name], strict=True)
    )
    reader = FormulaReader(problem, place).within(parameters)
    body = conjuncts([reader.condition(section.child(2, "a condition"))])
    return Schema(name, parameters, body, (Literal(atom),), (), section)


def _read_initial_state(sections: list[Node], problem: Problem) -> None:
    reader = FormulaReader(problem, "the initial state")
    truths: dict[Atom, bool] = {}
    derived = {rule.name for rule in problem.rules}
    for section in sections:
        for node in _facts(section):
            if (head := node.head) == EQUALS:
                _read_function_value(node, reader)
            elif head == "at" and isinstance(node[-1], Node):
                raise unsupported(node, "timed initial literals")
            else:
                atom, positive = reader.literal(node)
                if atom[0] in derived:
                    raise node.error(f"{atom[0]} is derived, so the initial state cannot give it")
                if truths.setdefault(atom, positive) != positive:
                    raise node.error(f"{to_pddl(atom)} is both true and false in the initial state")
    problem.initial = [atom for atom, positive in truths.items() if positive]


def _facts(section: Node) -> list[Node]:
    """Return the items of (:init ...), which people sometimes wrap in (and ...)."""
    nodes = section.children(1, "an atom in parentheses")
    return _facts(nodes[0]) if len(nodes) == 1 and nodes[0].head == "and" else nodes


def _read_function_value(node: Node, reader: FormulaReader) -> None:
    term = reader.function_term(node, 1)
    value = read_number(node, 2)
    node.require_end(3)
    if reader.problem.function_values.setdefault(term, value) != value:
        raise node.error(f"{to_pddl(term)} has two values in the initial state")


def _at_most_one(file: _File, keyword: str) -> list[Node]:
    sections = file.sections[keyword]
    if len(sections) > 1:
        raise sections[1].error(f"expected one ({keyword} ...), found a second")
    return sections


def _read_goal(file: _File, problem: Problem) -> None:
    sections = _at_most_one(file, ":goal")
    if not sections:
        raise file.define.expected("(:goal ...)", len(file.define))
    sections[0].child(1, "a condition")
    reader = FormulaReader(problem, "the goal")
    problem.goal = conjuncts(map(reader.condition, sections[0].children(1, "a condition")))


def _read_metric(sections: list[Node], problem: Problem) -> None:
    if not sections:
        set_costs(problem, None)
    for section in sections:
        section.require_end(3)
        direction = section.word(1, "minimize or maximize")
        if direction not in ("minimize", "maximize"):
            raise section.expected("minimize or maximize", 1)
        timed = replace(problem, functions={**problem.functions, TOTAL_TIME: ()})
        measure = FormulaReader(timed, "the metric").number(section, 2)
        if direction == "maximize":
            measure = Arithmetic("-", (0, measure))
        set_costs(problem, Metric(measure, section))
