"""Reads a domain and a problem, section by section, into one checked `Problem`.

`:requirements` is never consulted: a feature is accepted or refused where it is used.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from planrl.planning.pddl import declarations
from planrl.planning.pddl.arithmetic import check_linear
from planrl.planning.pddl.durative import add_durative_action
from planrl.planning.pddl.formulas import FormulaReader, conjuncts, unsupported
from planrl.planning.pddl.initial_state import read_initial_state, report_faulty_values
from planrl.planning.pddl.metric import TOTAL_TIME, Metric, set_costs
from planrl.planning.pddl.model import (
    OBJECT,
    TOTAL_COST,
    Arithmetic,
    DurativeAction,
    Literal,
    Problem,
    Schema,
)
from planrl.planning.pddl.strata import stratify
from planrl.planning.pddl.syntax import Node, Source, describe, parse
from planrl.planning.pddl.timed_formulas import read_bounds, read_conditions, read_effects

_SECTIONS = {
    "domain": (
        *(":requirements", ":types", ":constants", ":predicates", ":functions"),
        *(":derived", ":action", ":durative-action"),
    ),
    "problem": (":domain", ":requirements", ":objects", ":init", ":goal", ":metric", ":length"),
}
_UNSUPPORTED_SECTIONS = {
    ":axiom": "axioms in the form of PDDL 1.2 (write :derived)",
    ":constraints": "trajectory constraints",
    ":process": "processes",
    ":event": "events",
    ":task": "hierarchical tasks",
    ":method": "hierarchical tasks",
    ":htn": "hierarchical tasks",
}
_ACTION_KEYS = (":parameters", ":precondition", ":effect")
_DURATIVE_KEYS = (":parameters", ":duration", ":condition", ":effect")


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
    _read_actions(domain_file, result)
    faulty_values = read_initial_state(problem_file.sections[":init"], result)
    if problem is not None:
        _read_goal(problem_file, result)
    metric = _read_metric(problem_file, result)
    report_faulty_values(faulty_values, result, metric)
    set_costs(result, metric)
    for schema in result.schemas:
        if action := result.durative.get(schema.name):
            result.durative[schema.name] = action._replace(as_read=schema)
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


def _read_actions(file: _File, problem: Problem) -> None:
    schemas: dict[str, Schema] = {}
    sections = file.sections[":action"] + file.sections[":durative-action"]
    for section in sorted(sections, key=lambda section: section.start):
        read_schema = read_action if section.head == ":action" else _read_durative_action
        schema = read_schema(section, problem)
        if schemas.setdefault(schema.name, schema) is not schema:
            raise section.error(f"the action {schema.name} is defined twice")
    problem.schemas = list(schemas.values())


def read_action(section: Node, problem: Problem) -> Schema:
    name, (listed, condition, effect) = _action_parts(section, _ACTION_KEYS)
    parameters = declarations.read_parameters(listed, problem)
    reader = FormulaReader(problem, f"action {name}").within(parameters)
    preconditions = conjuncts([reader.condition(condition)])
    effects = conjuncts([reader.effect(effect)])
    return Schema(name, parameters, preconditions, effects, (), section)


def _read_durative_action(section: Node, problem: Problem) -> Schema:
    name, (listed, duration, condition, effect) = _action_parts(section, _DURATIVE_KEYS)
    parameters = declarations.read_parameters(listed, problem)
    reader = FormulaReader(problem, f"action {name}").within(parameters)
    if not (bounds := read_bounds(duration, reader)):
        raise section.error(f"in action {name}: expected a :duration, such as (= ?duration 5)")
    reader = replace(reader, knows_duration=True)
    action = DurativeAction(
        bounds, read_conditions(condition, reader), read_effects(effect, reader)
    )
    return add_durative_action(Schema(name, parameters, (), (), (), section), action, problem)


def _action_parts(section: Node, keys: tuple[str, ...]) -> tuple[str, list[Node]]:
    """Return an action's name, and the list after each key. One that is absent is empty."""
    name = declarations.read_name(section, 1, "the action's name")
    parts: dict[str, Node] = {}
    for index in range(2, len(section), 2):
        allowed = [key for key in keys if key not in parts]
        key = section[index]
        if isinstance(key, Node) and section[index - 2] in keys[1:]:
            message = f"in action {name}: expected (and ...) around the parts of its"
            raise key.error(f"{message} {section[index - 2]}, found {describe(key)} outside")
        if key not in allowed:
            raise section.expected(f"{' or '.join(allowed) or ')'} in action {name}", index)
        parts[str(key)] = section.child(index + 1, f"a list after {key}")
    return name, [parts.get(key, Node()) for key in keys]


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


def _read_metric(file: _File, problem: Problem) -> Metric | None:
    for section in _at_most_one(file, ":metric"):
        section.require_end(3)
        direction = section.word(1, "minimize or maximize")
        if direction not in ("minimize", "maximize"):
            raise section.expected("minimize or maximize", 1)
        timed = replace(problem, functions={**problem.functions, TOTAL_TIME: ()})
        measure = FormulaReader(timed, "the metric").number(section, 2)
        if direction == "maximize":
            measure = Arithmetic("-", (0, measure))
        return Metric(measure, section)
    return None
