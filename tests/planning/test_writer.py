"""A domain that is written out means what it did, to our reader and to stricter ones."""

import pytest
from pyperplan.pddl.parser import Parser

import planrl
from planrl.planning import Text, read
from planrl.planning.pddl.writer import write_domain
from tests.planning import random_tasks
from tests.planning.helpers import CASES, blocks, is_valid, parse_with_up, tiny

READABLE = sorted(
    path.parent.name for path in CASES.glob("*/expect.txt") if "error" not in path.read_text()
)


def rewritten(domain, problem):
    return Text("written.pddl", write_domain(read(domain, problem)))


def meaning(problem):
    schemas = [schema[:-1] for schema in problem.schemas + problem.rules]
    members = {kind: set(problem.members((kind,))) for kind in problem.subtypes}
    return schemas, members, problem.predicates, problem.functions, problem.minimises_cost


@pytest.mark.parametrize("name", READABLE)
def test_awkward_files_survive_being_written(name):
    domain, problem = CASES / name / "domain.pddl", CASES / name / "problem.pddl"
    assert meaning(read(rewritten(domain, problem), problem)) == meaning(read(domain, problem))


@pytest.mark.parametrize("maker", [random_tasks.Lifted, random_tasks.DerivedNumeric])
def test_random_domains_survive_being_written(maker):
    for seed in range(40):
        domain, problem = maker(seed).problem(2).texts()
        written = rewritten(domain, problem)
        assert rewritten(written, problem) == written
        if maker is random_tasks.Lifted:
            assert meaning(read(written, problem)) == meaning(read(domain, problem))


def test_unified_planning_takes_what_it_refused_as_typed():
    domain, problem = tiny(
        """(:action go :effect (and (at ?p) (decrease (fuel) (+ 1e-1 0.2 0.2))))
        (:functions (fuel)) (:types room - place) (:predicates (at ?p -place) (lit))
        (:action light :effect (and (lit) (increase (total-cost) 2))
          :precondition (forall (?r - room) (imply (at ?r) (< (fuel) 1))))""".replace(
            "go :effect", "go :parameters (?p - place) :effect"
        ),
        """(:objects hall - room) (:init (at hall) (= (fuel) 1.7) (= (total-cost) 0))
        (:goal (lit)) (:metric minimize (total-cost))""",
    )
    with pytest.raises(Exception, match="Expected"):
        parse_with_up(domain, problem)
    written = rewritten(domain, problem)
    solution = planrl.plan(written, problem, optimal=True)
    assert (solution.plan, solution.cost) == (["(go hall)", "(go hall)", "(light)"], 2)
    assert is_valid(solution, parse_with_up(written, problem))


def test_pyperplan_takes_a_strips_domain(tmp_path):
    bare = tiny("(:predicates (lit)) (:action light :effect (lit))", "(:goal (lit))")
    for files, count in ((bare, 1), (blocks(2), len(read(*blocks(2)).schemas))):
        (path := tmp_path / "domain.pddl").write_text(rewritten(*files).content)
        assert len(Parser(path).parse_domain().actions) == count


def test_an_object_that_only_the_problem_declares_becomes_a_constant():
    files = tiny(
        "(:predicates (at ?p)) (:action go :effect (at home))",
        "(:objects home work) (:goal (at home))",
    )
    assert "(:constants home)" in rewritten(*files).content
