"""Reads the sections that introduce names: types, objects, predicates and functions."""

import re
from collections.abc import Iterator

from planrl.planning.pddl.model import (
    EQUALS,
    OBJECT,
    Parameter,
    Problem,
    Signatures,
    Type,
    undeclared,
)
from planrl.planning.pddl.syntax import Node, describe

MAX_PARAMETERS = 200
KEYWORDS = frozenset({"and", "or", "not", "imply", "forall", "exists", "when", EQUALS})
_NAME = re.compile(r"[^\W\d_][\w-]*")
_VARIABLE = re.compile(r"\?\w[\w-]*")
_NAME_RULE = "a name starts with a letter, and goes on with letters, digits, - and _"
_FOREIGN_COMMENT = re.compile(r"//|/\*|#|%|--")


def read_types(section: Node, problem: Problem) -> None:
    """Add types. Naming a parent declares it, and a type listed twice has both parents."""
    for index, parents in _typed_list(section, 1, None):
        name = read_name(section, index, "a type's name")
        if (name,) == OBJECT != parents:
            raise section.error("object is the type of everything: give yours another name", index)
        problem.subtypes.setdefault(name, [])
        for parent in parents:
            problem.subtypes.setdefault(parent, []).append(name)


def read_objects(section: Node, problem: Problem) -> None:
    """Add objects or constants. One that is listed twice has both types."""
    for index, kind in _typed_list(section, 1, problem):
        name = read_name(section, index, "an object's name")
        known = problem.objects.get(name)
        problem.objects[name] = tuple(dict.fromkeys(known + kind)) if known else kind


def read_predicates(section: Node, problem: Problem) -> None:
    for node in section.children(1, "a predicate, such as (at ?x ?y)"):
        _read_signature(node, problem, problem.predicates)


def read_functions(section: Node, problem: Problem) -> None:
    for index, kind in _typed_list(section, 1, None):
        node = section.child(index, "a function, such as (distance ?x ?y)")
        if kind not in (OBJECT, ("number",)):
            raise node.error(f"object fluents are not supported: {node.head} must be a number")
        _read_signature(node, problem, problem.functions)


def read_parameters(node: Node, problem: Problem, first: int = 0) -> tuple[Parameter, ...]:
    """Read the variables of an action, a rule or a quantifier, from item `first` on."""
    parameters: dict[str, Parameter] = {}
    for index, kind in _typed_list(node, first, problem):
        name = _read_variable(node, index)
        if name in parameters:
            raise node.error(f"the variable {name} is declared twice", index)
        parameters[name] = Parameter(name, kind)
    if len(parameters) > MAX_PARAMETERS:
        raise node.error(f"expected at most {MAX_PARAMETERS} variables, found {len(parameters)}")
    return tuple(parameters.values())


def read_name(node: Node, index: int, what: str, prefix: str = "") -> str:
    """Read a name as PDDL defines one. Anything looser would turn `// a note` into objects."""
    word = node.word(index, what)
    if not _NAME.fullmatch(name := word.removeprefix(prefix)):
        rule = "a comment starts with ;" if _FOREIGN_COMMENT.match(word) else _NAME_RULE
        raise node.error(f"expected {what}, found {describe(word)}: {rule}", index)
    return name


def _read_variable(node: Node, index: int) -> str:
    what = "a variable, such as ?x"
    name = node.word(index, what)
    if not _VARIABLE.fullmatch(name):
        raise node.expected(what, index)
    return name


def _read_signature(node: Node, problem: Problem, signatures: Signatures) -> None:
    name = read_name(node, 0, "a name")
    if name in KEYWORDS:
        raise node.expected("a name that is not a PDDL keyword", 0)
    kinds = []
    for index, kind in _typed_list(node, 1, problem):
        _read_variable(node, index)
        kinds.append(kind)
    if signatures.setdefault(name, tuple(kinds)) != tuple(kinds):
        raise node.error(f"{name} is declared twice, with different parameters")


def _typed_list(node: Node, first: int, problem: Problem | None) -> Iterator[tuple[int, Type]]:
    """Yield each item's index and type. Given a `problem`, types must be declared in it."""
    index = first
    while index < len(node):
        item = node[index]
        if isinstance(item, str) and item[0] == "-":
            last = index
            index += item == "-"  # "-truck", with no space, is common.
            kind = _read_type(node, index)
            for name in kind:
                if problem and name not in problem.subtypes:
                    raise node.error(undeclared("type", name, problem.subtypes), index)
            yield from ((position, kind) for position in range(first, last))
            first = index + 1
        index += 1
    yield from ((position, OBJECT) for position in range(first, len(node)))


def _read_type(node: Node, index: int) -> Type:
    if index < len(node) and isinstance(either := node[index], Node) and either.head == "either":
        return tuple(read_name(either, at, "a type") for at in range(1, max(2, len(either))))
    return (read_name(node, index, "a type after '-'", prefix="-"),)
