import itertools
import re

import pytest

import planrl
from planrl.planning import ground, read
from tests.planning.helpers import tiny

GRID = """(:predicates (wire ?a ?b) (closed ?a) (source ?a) (live ?a) (dark ?a) (mended ?a))
    (:derived (live ?a) (source ?a))
    (:derived (live ?b) (exists (?a) (and (live ?a) (closed ?a) (wire ?a ?b))))
    (:derived (dark ?a) (not (live ?a)))
    (:action close :parameters (?a) :effect (closed ?a))
    (:action open :parameters (?a) :effect (not (closed ?a)))
    (:action mend :parameters (?a) :precondition (dark ?a) :effect (mended ?a))"""
RING = """(:objects plant a b) (:goal (and (mended a) (live b)))
    (:init (source plant) (wire plant a) (wire a b) (wire b a)
      (closed plant) (closed a) (closed b))"""


@pytest.mark.parametrize("planner", ["auto", "greedy", "astar"])
def test_a_ring_of_rules_does_not_keep_itself_true(planner):
    plan = planrl.plan(*tiny(GRID, RING), planner=planner).plan
    assert plan == ["(open plant)", "(mend a)", "(close plant)"]


def test_a_long_chain_of_rules_is_joined_and_not_enumerated():
    names = [f"n{index}" for index in range(3000)]
    wires = [f"(wire {a} {b}) (closed {b})" for a, b in itertools.pairwise(names)]
    problem = f"(:objects {' '.join(names)}) (:init (source n0) {' '.join(wires)})"
    assert planrl.plan(*tiny(GRID, f"{problem} (:goal (live n2999))")).plan == ["(close n0)"]


def test_rules_over_static_facts_leave_a_strips_task():
    files = tiny(
        "(:predicates (next ?a ?b) (after ?a ?b) (at ?a))"
        "(:derived (after ?a ?b) (or (next ?a ?b) (exists (?c) (and (next ?a ?c) (after ?c ?b)))))"
        "(:action go :parameters (?a ?b) :precondition (and (at ?a) (after ?a ?b))"
        "  :effect (at ?b))",
        "(:objects a b c) (:init (at a) (next a b) (next b c)) (:goal (at c))",
    )
    assert ground(read(*files)).extension is None
    assert planrl.plan(*files).plan == ["(go a c)"]


def test_a_derived_goal_that_nothing_can_give_is_named():
    with pytest.raises(planrl.UnsolvableError, match=re.escape("can reach (live b)")):
        planrl.plan(*tiny(GRID, RING.replace("(wire a b)", "")))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "(live ?a) (source ?a))\n",
            "(live ?a) (dark ?a))\n",
            ":4: the derived predicates are not strat",
        ),
        (":effect (mended ?a)", ":effect (live ?a)", ":7: live is derived, so action mend cannot"),
        ("(source plant)", "(live plant)", "problem.pddl:2: live is derived, so the initial state"),
        (
            "(:derived (dark ?a)",
            "(:derived (dark ?a ?b)",
            ":4: in the rule for dark: (dark ...) takes",
        ),
        ("(not (live ?a))", "(not (live ?c))", ":4: undeclared variable ?c in the rule for dark"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, message):
    with pytest.raises(planrl.InputError, match=re.escape(message)):
        read(*tiny(GRID.replace(old, new), RING.replace(old, new)))
