import io
import re

import pytest

import planrl
from planrl.planning import Text, read
from tests.planning.helpers import CANAL, TRIP, texts, tiny

PLAN = ["(sail q1 q2)", "(sail q2 q3)"]


def edited(old, new):
    assert (CANAL + TRIP).count(old) == 1
    return texts(CANAL.replace(old, new), TRIP.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(moored q3)", "(moored q33)", "problem.pddl:7: undeclared object q33 in the goal (did"),
        ("(water q2 q3)", "(watr q2 q3)", ":6: undeclared predicate watr in the initial state"),
        ("(water q2 q3)", "(water q2\n\nq9)", "problem.pddl:8: undeclared object q9"),
        ("(water q2 q3)", "(water q2)", ":6: in the initial state: (water ...) takes 2 arguments"),
        ("(moored q3)", "(moored punt)", "must be of type quay, found punt of type boat"),
        ("punt - boat", "punt - bot", "problem.pddl:4: undeclared type bot (did you mean boat?)"),
        ("punt - boat", "punt \N{EN DASH} boat", "problem.pddl:4: expected an object's name"),
        ("punt - boat", "punt -", "problem.pddl:4: expected a type after '-', found ')'"),
        ("q1 q2 q3 - quay", "q1, q2 q3 - quay", ":3: expected an object's name, found 'q1,'"),
        ("punt - boat", "punt - boat // flat", ":4: expected an object's name, found '//': a com"),
        ("punt - boat", "punt - boat # flat", "found '#': a comment starts with ;"),
        ("punt - boat", "punt - boat -- flat", "found '--': a comment starts with ;"),
        ("quay boat)", "quay boat /* all */)", "domain.pddl:2: expected a type's name, found '/*'"),
        ("quay boat)", "quay boat object - thing)", ":2: object is the type of everything"),
        ("punt - boat", "1. punt - boat", "found '1.': a name starts with a letter"),
        ("punt - boat", "'punt' - boat", "a name starts with a letter"),
        ("punt - boat", "punt:boat", "found 'punt:boat': a name starts with a letter"),
        ("(:goal", "(:metric minimize (total-time)) " * 2 + "(:goal", "expected one (:metric"),
        ("(moored ?b)", "(moored ?c)", "domain.pddl:7: undeclared variable ?c in action sail"),
        ("(moored ?b)", "(moored b)", "domain.pddl:7: undeclared object b in action sail"),
        ("(moored ?b)", "(or (moored ?b))", ":7: in action sail: expected an atom, found (or ...)"),
        ("(?a ?b - quay)", "(?a ?a - quay)", "domain.pddl:5: the variable ?a is declared twice"),
        ("(?a ?b - quay)", "(?a ?b - boat)", "domain.pddl:6: in action sail: argument 1 of"),
        ("(?a ?b - quay)", "(a ?b - quay)", ":5: expected a variable, such as ?x, found 'a'"),
        ("(?a ?b - quay)", "(?a, ?b - quay)", ":5: expected a variable, such as ?x, found '?a,'"),
        ("(and (moored ?a) (water ?a ?b))", "(moored ?a) (water ?a ?b)", "(and ...) around the"),
        (":effect", ":effects", "domain.pddl:7: expected :effect in action sail, found ':effects'"),
        ("(:init", "(:inti", "problem.pddl:5: expected one of :domain,"),
        ("(:init", "(:init (not (moored q1))", "(moored q1) is both true and false"),
        ("(:goal (moored q3))", "", "problem.pddl:7: expected (:goal ...), found ')'"),
        ("(:domain canal)", "(:domain river)", ":2: expected the domain canal of domain.pddl"),
        ("(water q2 q3))", "(water q2 q3)", ":5: expected ')' to close (:init ...) before (:goal"),
        ("(water q2 q3))", "(water q2 q3)))", ":7: found (:goal ...) after the end of (define"),
        ("(moored q3)))", "(moored q3))))", "problem.pddl:7: found a ')' that closes nothing"),
        ("(moored q3)))", "(moored q3", ":7: expected ')' to close (moored ...), found the end"),
        ("(:action sail", "(:action sail) (:action sail", ":4: the action sail is defined twice"),
        ("(:action sail", "(:process sail", ":4: processes are not supported"),
        ("(:action sail", "(:derived (a) (b)) (:action sail", ":4: undeclared predicate a in"),
        ("(moored ?b)", "(decrease (fuel) 1)", "domain.pddl:7: undeclared function fuel in action"),
        ("(moored ?b)", "(increase (total-cost) -1)", ":7: expected a cost of at least 0"),
        ("(moored ?b)", "(increase (total-cost) nan)", ":7: expected a number, found 'nan'"),
        ("(water ?a ?b))", "(> (fuel) 1))", "domain.pddl:6: undeclared function fuel in action"),
        ("(water q2 q3)", "(at 5 (water q2 q3))", ":6: timed initial literals are not supported"),
        ("(:goal", "(:metric minimise (total-cost)) (:goal", ":7: expected minimize or maximize"),
        ("(:goal", "(:constraints (always (a))) (:goal", ":7: trajectory constraints are not"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(old, new, message):
    with pytest.raises(planrl.InputError, match=re.escape(message)):
        read(*edited(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(?a ?b - quay)", "(?a?b -quay)"),
        ("(?a ?b - quay)", "(?a ?b)"),
        ("(?a ?b - quay)", "(?a ?b - (either boat quay))"),
        ("(:types quay boat)", "(:types quay - place boat quay - asset) (:constants q1 - quay)"),
        ("(:types quay boat)", "(:requirements :adl :fluents) (:types quay) (:types boat)"),
        ("(:goal (moored q3))", "(:goal (moored q3) (not (moored q1)))"),
        ("(:goal (moored q3))", "(:goal (moored q3)) (:metric minimize (total-time))"),
        ("(water ?a ?b))", "(water ?a ?b) (not (= ?a q3)))"),
        ("(define (domain", '(in-package "PDDL") (define (domain'),
        ("(:domain canal)", ""),
    ],
)
def test_loose_spellings_give_the_same_plan(old, new):
    assert planrl.plan(*edited(old, new)).plan == PLAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_are_read_however_they_were_saved(tmp_path, encoding, newline):
    for name, content in texts(CANAL, TRIP):
        (tmp_path / name).write_text(f"; écluse\n{content}", encoding=encoding, newline=newline)
    assert planrl.plan(tmp_path / "domain.pddl", str(tmp_path / "problem.pddl")).plan == PLAN


@pytest.mark.parametrize(
    ("domain", "problem", "message"),
    [
        (TRIP, CANAL, "domain.pddl:1: the domain and problem files are swapped"),
        (CANAL, CANAL, "problem.pddl:1: expected (problem NAME), as this was given as the problem"),
        (CANAL, "; nothing\n", "problem.pddl:1: expected (define ...), found the end of the file"),
    ],
)
def test_the_wrong_file_is_named_as_such(domain, problem, message):
    with pytest.raises(planrl.InputError, match=re.escape(message)):
        read(*texts(domain, problem))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(planrl.InputError, match=r"absent\.pddl: cannot read the file"):
        read(tmp_path / "absent.pddl", tmp_path)


def test_an_open_file_given_in_place_of_a_path_is_named_as_such():
    with pytest.raises(planrl.InputError, match="expected a path or a Text, found one StringIO"):
        read(io.StringIO(CANAL), io.StringIO(TRIP))


def test_pddl_given_in_place_of_a_path_is_named_as_such():
    with pytest.raises(planrl.InputError, match="expected a path, found PDDL"):
        read(CANAL, TRIP)


def test_an_object_belongs_to_every_ancestor_of_its_type():
    types = "(:types duck - bird duck - swimmer bird - animal fish - swimmer)"
    problem = read(*tiny(types, "(:objects d - duck f - fish stone) (:goal (and))"))
    assert list(problem.members(("animal",))) == ["d"]
    assert list(problem.members(("swimmer",))) == ["d", "f"]
    assert list(problem.members(("object",))) == ["d", "f", "stone"]


@pytest.mark.parametrize(
    ("atom", "message"),
    [
        (("mored", "q1"), "undeclared predicate mored in (mored q1) (did you mean moored?)"),
        (("moored", "Q1"), "undeclared object Q1 in (moored Q1) (did you mean q1?)"),
        (("moored",), "(moored ...) takes 1 argument, found 0"),
        (("moored", "punt"), "must be of type quay, found punt of type boat"),
    ],
)
def test_check_atom_names_what_is_wrong(atom, message):
    problem = read(*texts(CANAL, TRIP))
    problem.check_atom(("moored", "q2"))
    with pytest.raises(planrl.InputError, match=re.escape(message)):
        problem.check_atom(atom)


def test_an_accent_may_be_a_character_of_its_own():
    domain = Text("d", "(define (domain d) (:predicates (at ?x)) (:action stay))")
    problem = "(define (problem p) (:domain d) (:objects cafe\u0301) (:goal (at caf\u00e9)))"
    assert list(read(domain, Text("p", problem)).objects) == ["caf\u00e9"]
