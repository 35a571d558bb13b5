import pytest

import planrl
from planrl.planning import ground, read
from planrl.planning.task import operator_rows
from tests.planning.helpers import CANAL, TRIP, texts, tiny

TOLLS = """(:predicates (at ?a)) (:functions (toll ?a ?b) (total-cost) - number)
    (:action drive :parameters (?a ?b) :precondition (at ?a)
      :effect (and (not (at ?a)) (at ?b)
                   (increase (total-cost) (* 2 (toll ?a ?b))) (increase (total-cost) 0.5)))"""
ROADS = """(:objects a b c) (:goal (at c))
    (:init (at a) (= (toll a c) 10) (= (toll a b) 1) (= (toll b c) 2) (= (total-cost) 0))"""
METRIC = "(:metric minimize (total-cost))"

pytestmark = pytest.mark.filterwarnings("ignore::planrl.planning.PlanningWarning")


def test_only_reachable_and_relevant_operators_are_kept():
    problem = read(*texts(CANAL, TRIP.replace("(:goal (moored q3))", "(:goal (moored q2))")))
    assert ground(problem).operators == [("sail", ("q1", "q2"))]
    problem = read(*texts(CANAL, TRIP.replace("(moored q1)", "(moored q2)")))
    assert ground(problem).operators == [("sail", ("q2", "q3"))]


def test_a_task_for_any_state_keeps_an_unreachable_goal_and_its_operators():
    task = ground(read(*texts(CANAL, TRIP.replace("(moored q1)", ""))), from_any_state=True)
    assert task.operators == [("sail", ("q1", "q2")), ("sail", ("q2", "q3"))]
    assert [task.atoms[atom] for atom in task.goal] == [("moored", "q3")]
    assert task.static_predicates == {"water"}


def test_an_observed_predicate_stays_in_the_preconditions():
    task = ground(read(*texts(CANAL, TRIP)), from_any_state=True, observed={"water"})
    assert len(task.operators) == 9
    assert task.strips.precondition_starts.tolist() == list(range(0, 19, 2))


def test_a_negative_condition_becomes_a_complement_that_effects_keep_right():
    files = tiny(
        "(:predicates (lit))"
        "(:action on :precondition (not (lit)) :effect (lit))"
        "(:action off :effect (not (lit)))"
        "(:action flicker :effect (and (lit) (not (lit))))",
        "(:goal (lit))",
    )
    task = ground(read(*files), from_any_state=True)
    assert task.atoms == [("lit",), ("not", "lit")]
    assert (task.strips.positive_count, task.strips.complement.tolist()) == (1, [1, 0])
    assert list(operator_rows(task.strips)) == [([1], [0], [1]), ([], [1], [0]), ([], [0], [1])]
    assert task.initial.tolist() == task.state([]).tolist() == [1]


def test_costs_add_up_and_an_undefined_one_rules_the_action_out():
    solution = planrl.plan(*tiny(TOLLS, ROADS + METRIC), optimal=True)
    assert str(solution) == "(drive a b)\n(drive b c)\n; cost = 7 (general cost)"
    assert len(ground(read(*tiny(TOLLS, ROADS + METRIC)), from_any_state=True).operators) == 3


def test_without_a_metric_every_action_costs_one():
    solution = planrl.plan(*tiny(TOLLS, ROADS), optimal=True)
    assert str(solution) == "(drive a c)\n; cost = 1 (unit cost)"


def test_a_negative_cost_names_its_operator():
    with pytest.raises(planrl.InputError, match=r"domain\.pddl:2: .* -19\.5 for \(drive a c\)"):
        planrl.plan(*tiny(TOLLS, ROADS.replace("10", "-10") + METRIC))


def test_wide_actions_are_joined_and_not_enumerated():
    # 500**6 tuples of objects, of which 495 are paths.
    files = tiny(
        "(:predicates (at ?a) (next ?a ?b))"
        "(:action leap :parameters (?f ?b ?d ?a ?c ?e) :effect (and (at ?f) (not (at ?a)))"
        "  :precondition (and (next ?a ?b) (next ?e ?f) (next ?c ?d) (next ?b ?c) (next ?d ?e)"
        "                     (at ?a)))",
        f"(:objects {' '.join(f'n{i}' for i in range(500))}) (:goal (at n495))"
        f"(:init (at n0) {' '.join(f'(next n{i} n{i + 1})' for i in range(499))})",
    )
    assert len(ground(read(*files), from_any_state=True).operators) == 495
    assert len(ground(read(*files)).operators) == 99
