"""A number with no value is named where it is the cause, and an unused one stops nothing."""

import re

import pytest

import planrl
from planrl.planning import PlanningWarning
from tests.planning.helpers import tiny

pytestmark = pytest.mark.filterwarnings("ignore::planrl.planning.PlanningWarning")

NAMES = "(:predicates (lit) (loaded) (swept)) (:functions (heat) (dust) (wood) (none))"
SWEEP = "(:action sweep :precondition (> (dust) 0) :effect (swept))"
LIGHT = "(:action light :precondition (loaded) :effect (lit))"
HEAT = "(heat) has no value, and (load) reads it"


@pytest.mark.parametrize(
    ("domain", "goal", "cause"),
    [
        (f"(:action load :precondition (< (heat) 9) :effect (loaded)) {LIGHT}", "(lit)", HEAT),
        (
            "(:action load :precondition (imply (lit) (< (heat) 9)) :effect (loaded))"
            "(:action light :precondition (loaded) :effect (and (lit) (assign (heat) 900)))",
            "(lit)",
            HEAT,
        ),
        ("(:action load :effect (increase (wood) (heat)))", "(> (wood) 3)", HEAT),
        ("(:action load :effect (and (lit) (increase (heat) 1)))", "(lit)", HEAT),
        ("(:action load :effect (and (lit) (increase (total-cost) (heat))))", "(lit)", HEAT),
        ("(:action load :effect (when (> (heat) 0) (lit)))", "(lit)", HEAT),
        (
            "(:action load :effect (and (lit) (when (not (lit)) (increase (heat) 1))))",
            "(lit)",
            HEAT,
        ),
        (
            "(:durative-action load :duration (= ?duration (heat)) :effect (at end (lit)))",
            "(lit)",
            HEAT,
        ),
        (
            # The number gets its value only where the goal is lost.
            "(:action load :precondition (and (not (loaded)) (< (heat) 9)) :effect (lit))"
            "(:action stoke :effect (and (loaded) (assign (heat) 1)))",
            "(lit)",
            HEAT,
        ),
        ("(:derived (lit) (> (heat) 0))", "(lit)", "(heat) has no value, and a rule reads it"),
        ("", "(> (heat) 0)", "(heat) has no value, and the goal reads it"),
        (
            "(:action load :effect (and (lit) (increase (total-cost) (/ 1 (none)))))",
            "(lit)",
            "(/ 1 (none)) is a quotient by zero, and (load) reads it",
        ),
        (LIGHT, "(lit)", None),
    ],
)
@pytest.mark.parametrize("planner", ["auto", "astar"])
def test_unsolvable_names_just_the_undefined_number_in_the_way(domain, goal, cause, planner):
    files = tiny(
        f"{NAMES} {SWEEP} {domain}",
        f"(:init (= (wood) 0) (= (none) 0)) (:goal {goal}) (:metric minimize (total-cost))",
    )
    with pytest.raises(planrl.UnsolvableError) as caught:
        planrl.plan(*files, planner=planner)
    assert str(caught.value).split("; ")[1:] == ([cause] if cause else [])


def stall(values):
    return tiny(
        "(:functions (coins) (price ?x) (age ?x))"
        "(:action sell :parameters (?x) :effect (increase (coins) (price ?x)))",
        f"(:objects jam) (:init (= (coins) 0)\n{values}) (:goal (>= (coins) 2))",
    )


@pytest.mark.parametrize(
    "unused",
    [
        "(= (miles) 0)",
        "(= miles 0)",
        "(= (prices jam) 0)",
        "(= (total-time) 0)",
        "(= (age tea) 1)",
        "(= (age) 1)",
        "(= (age jam) 1) (= (age jam) 2)",
    ],
)
def test_a_faulty_value_that_nothing_uses_is_only_a_warning(unused):
    with pytest.warns(PlanningWarning, match=r"problem\.pddl:2: .* so the value is ignored"):
        assert planrl.plan(*stall(f"(= (price jam) 1) {unused}")).cost == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            "(= (prise jam) 1)",
            "undeclared function prise in the initial state (did you mean price?)",
        ),
        ("(= (price tea) 1)", "undeclared object tea"),
        ("(= (price jam) 1) (= (price jam) 2)", "(price jam) has two values"),
    ],
)
def test_a_faulty_value_that_is_needed_is_an_error(values, message):
    with pytest.raises(planrl.InputError, match=re.escape(f"problem.pddl:2: {message}")):
        planrl.plan(*stall(values))
