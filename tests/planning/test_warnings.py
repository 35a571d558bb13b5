"""Costs that go unused, and values that are missing, are never passed over in silence."""

import re

import pytest

import planrl
from planrl.planning import PlanningWarning, ground, read
from tests.planning.helpers import tiny

ROADS = """(:predicates (at ?a) (road ?a ?b)) (:functions (length ?a ?b))
    (:action go :parameters (?a ?b) :precondition (and (at ?a) (road ?a ?b))
      :effect (and (not (at ?a)) (at ?b) (increase (total-cost) (length ?a ?b))))"""
TRIP = """(:objects a b c d) (:goal (at c))
    (:init (at a) (road a b) (road b c) (road a c) (road d a)
           (= (length a b) 1) (= (length b c) 1) (= (length a c) 9))"""
METRIC = "(:metric minimize (total-cost))"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("condition", ["(road ?a ?b)", "(or (road ?a ?b))"])
def test_a_value_that_no_usable_action_needs_may_be_missing(condition):
    domain = ROADS.replace("(at ?a) (road ?a ?b))\n", f"(at ?a) {condition})")
    assert planrl.plan(*tiny(domain, TRIP + METRIC)).cost == 2


@pytest.mark.parametrize("metric", ["", "(:metric minimize (total-time))"])
def test_costs_with_no_metric_are_reported(metric):
    with pytest.warns(PlanningWarning, match="action costs are not used"):
        assert planrl.plan(*tiny(ROADS, TRIP + metric), optimal=True).cost == 1


@pytest.mark.parametrize("planner", ["graphplan", "pyperplan"])
def test_a_planner_that_ignores_costs_says_so(planner):
    with pytest.warns(PlanningWarning, match=f"{planner} does not use action costs"):
        assert planrl.plan(*tiny(ROADS, TRIP + METRIC), planner=planner).cost == 9


def test_a_missing_cost_is_named_with_the_step_that_it_rules_out():
    files = tiny(ROADS, TRIP.replace("length b c", "length c b") + METRIC)
    with pytest.warns(PlanningWarning, match=re.escape("(length b c) has no value, so (go b c)")):
        assert planrl.plan(*files, optimal=True).cost == 9


def test_learners_hear_of_a_missing_cost_too():
    with pytest.warns(PlanningWarning, match=re.escape("(length d a) has no value")):
        ground(read(*tiny(ROADS, TRIP + METRIC)), from_any_state=True)
