import itertools
import re

import pytest

import planrl
from planrl.planning import PlanningWarning, ground, make_planner, read
from tests.planning.helpers import is_valid, parse_with_up, tiny

WORKSHOP = """(:requirements :numeric-fluents) (:predicates (bench) (axe))
    (:functions (wood) (stone) (effort))
    (:action chop :parameters () :effect (and (increase (wood) 1) (increase (effort) 2)))
    (:action fell :parameters () :precondition (axe)
      :effect (and (increase (wood) 4) (increase (effort) 9)))
    (:action dig :parameters () :precondition (axe) :effect (increase (stone) 1))
    (:action build :parameters () :precondition (>= (wood) 2)
      :effect (and (bench) (decrease (wood) 2)))
    (:action carve :parameters () :precondition (and (bench) (>= (wood) 1))
      :effect (and (axe) (decrease (wood) 1)))"""
ORDER = """(:init (= (wood) 0) (= (stone) 0) (= (effort) 0))
    (:goal (and (>= (wood) 8) (= (stone) 2)))"""


def counter(*effects, start="(= (x) 0)", goal, when="(and)", more=""):
    """Actions a0, a1 and so on, which have these effects and one precondition."""
    actions = [
        f"(:action a{index} :precondition {when} :effect (and {effect}))"
        for index, effect in enumerate(effects)
    ]
    return tiny(
        f"(:predicates (p)) (:functions (x) (y))\n{' '.join(actions)}",
        f"(:init {start})\n(:goal {goal}) {more}",
    )


@pytest.mark.parametrize(
    ("metric", "cost"),
    [
        ("", 9),  # 3 chops, build, carve, 2 fells, 2 digs.
        ("(:metric minimize (effort))", 22),  # 11 chops.
        ("(:metric maximize (- 100 (effort)))", 22),
        ("(:metric minimize (+ (effort) (* 10 (total-time))))", 114),  # 6 + 18 + 90.
    ],
)
def test_the_cheapest_plan_follows_the_metric(metric, cost):
    files = tiny(WORKSHOP, ORDER + metric)
    assert planrl.plan(*files, optimal=True).cost == cost
    assert is_valid(planrl.plan(*files), parse_with_up(*tiny(WORKSHOP, ORDER)))


def test_each_term_of_a_function_has_its_own_weight_in_the_metric():
    files = tiny(
        "(:predicates (done)) (:functions (hours ?w))"
        "(:action work :parameters (?w) :effect (and (done) (increase (hours ?w) 2)))",
        "(:objects ann bob) (:init (= (hours ann) 0) (= (hours bob) 0)) (:goal (done))"
        "(:metric minimize (+ (* 5 (hours ann)) (* 3 (hours bob))))",
    )
    assert str(planrl.plan(*files, optimal=True)) == "(work bob)\n; cost = 6 (general cost)"


def test_total_cost_can_be_read_as_a_budget():
    effects = "(p) (increase (total-cost) 5)", "(increase (x) 1) (increase (total-cost) 2)"
    goal = "(and (or (p) (= (x) 2)) (< (total-cost) 5))"
    solution = planrl.plan(*counter(*effects, goal=goal, more="(:metric minimize total-cost)"))
    assert (solution.plan, solution.cost) == (["(a1)", "(a1)"], 4)


@pytest.mark.parametrize(
    ("effect", "start", "goal", "length"),
    [
        ("(increase (x) 0.1)", "0", "(= (x) 0.3)", 3),
        ("(increase (x) 0.1)", "0", "(> (x) 0.3)", 4),
        ("(increase x (/ 1 3))", "0", "(= x 2)", 6),
        ("(decrease (x) (- 2))", "-4", "(not (< (x) 0))", 2),
        ("(scale-up (x) 1.1)", "1", "(>= (x) 1.331)", 3),
        ("(scale-up (x) 1.1)", "1", "(> (x) 1.331)", 4),
        ("(scale-down (x) 3)", "1", "(<= (* 27 (x)) 1)", 3),
        ("(increase (x) 1) (increase (x) 2)", "0", "(= (x) 6)", 2),
        ("(assign (x) (y)) (assign (y) (+ (x) (y)))", "0", "(= (x) 13)", 7),
        ("(increase (x) 1)", "0", "(>= (x) 5000)", 5000),
    ],
)
@pytest.mark.parametrize("planner", ["auto", "astar"])
def test_arithmetic_is_exact_and_changes_are_simultaneous(effect, start, goal, length, planner):
    files = counter(effect, start=f"(= (x) {start}) (= (y) 1)", goal=goal)
    assert planrl.plan(*files, planner=planner).cost == length


@pytest.mark.parametrize(
    "clash", ["(assign (y) 2)", "(increase (y) 1)", "(when (p) (assign (y) 2))"]
)
def test_an_action_whose_changes_clash_does_not_apply(clash):
    files = counter(
        f"(assign (x) 1) (assign (y) 1) {clash}",
        "(p)",
        start="(p) (= (x) 0) (= (y) 0)",
        goal="(= (x) 1)",
    )
    with pytest.raises(planrl.UnsolvableError):
        planrl.plan(*files)


@pytest.mark.parametrize(
    "reader", ["(increase (y) 1)", "(when (< (y) 0) (p))", "(when (not (p)) (increase (x) (y)))"]
)
def test_a_number_must_be_assigned_before_it_is_read(reader):
    files = counter(f"(p) {reader}", "(assign (y) 0)", goal="(p)")
    assert planrl.plan(*files, optimal=True).plan == ["(a1)", "(a0)"]


@pytest.mark.parametrize("when", ["(< (y) 1)", "(not (< (y) 1))", "(or (not (p)) (< (y) 1))"])
def test_a_number_that_never_has_a_value_is_named(when):
    warning = pytest.warns(PlanningWarning, match=re.escape("(y) has no value, so (a0) can never"))
    with warning, pytest.raises(planrl.UnsolvableError):
        planrl.plan(*counter("(p)", when=when, goal="(p)"))


def test_a_division_by_zero_rules_its_action_out():
    warning = pytest.warns(PlanningWarning, match="a quotient by zero")
    with warning, pytest.raises(planrl.UnsolvableError):
        planrl.plan(
            *counter("(p) (increase (x) (/ 1 (y)))", start="(= (x) 0) (= (y) 0)", goal="(p)")
        )


def test_a_comparison_that_nothing_can_help_is_named():
    files = counter("(decrease (x) 1)", "(assign (x) 1)", goal="(>= (* 2 (x)) 4)")
    with pytest.raises(planrl.UnsolvableError, match=re.escape("can reach (>= (x) 2)")):
        planrl.plan(*files)


@pytest.mark.parametrize("planner", ["auto", "astar"])
def test_only_a_finite_search_proves_that_there_is_no_plan(planner):
    # `y` grows for ever too, but nothing reads it.
    effects = "(increase (x) 2)", "(increase (y) 1)"
    bounded = counter(*effects, start="(= (x) 0) (= (y) 0)", when="(< (x) 50)", goal="(= (x) 7)")
    with pytest.raises(planrl.UnsolvableError):
        planrl.plan(*bounded, planner=planner)
    endless = counter("(increase (x) 2)", "(decrease (x) 2)", goal="(= (x) 7)")
    with pytest.raises(planrl.LimitError, match="memory limit"):
        planrl.plan(*endless, planner=planner, memory_limit=2)


@pytest.mark.parametrize(
    ("effect", "start", "goal"),
    [
        ("(increase (x) 1)", 2**60, f"(= (x) {2**60 + 2})"),  # Floats lose the 1.
        ("(assign (x) (/ (+ (x) 1) 2))", 0, "(>= (x) 1)"),  # It comes ever closer.
        ("(scale-up (x) 1e100)", 1, "(and (> (x) 2) (< (x) 3))"),
    ],
)
def test_rounding_gives_neither_a_false_plan_nor_a_false_proof(effect, start, goal):
    files = counter(effect, "(scale-up (x) 1)", start=f"(= (x) {start})", goal=goal)
    with pytest.raises(planrl.LimitError, match="had to be rounded"):
        planrl.plan(*files)


@pytest.mark.parametrize(
    ("effect", "metric", "message"),
    [
        ("(increase (x) (* (x) (x)))", "", "domain.pddl:2: non-linear expressions are not"),
        ("(assign (x) (/ 1 (x)))", "", "domain.pddl:2: non-linear expressions are not"),
        ("(increase (x) 1)", "minimize (* (x) (x))", "problem.pddl:2: non-linear metrics"),
        ("(increase (x) 1)", "minimize (y)", "the metric reads (y), which has no value"),
        (
            "(increase (x) 1) (increase (total-cost) (* (x) (x)))",
            "minimize (total-cost)",
            "domain.pddl:2: non-linear expressions are not",
        ),
        ("(increase (x) 1,5)", "", "domain.pddl:2: expected a number, found '1,5'"),
        ("(increase (x))", "", "domain.pddl:2: expected a number, found ')'"),
        ("(>= (x) 1)", "", "in action a0: expected an atom, found (>= ...)"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(effect, metric, message):
    with pytest.raises(planrl.InputError, match=re.escape(message)):
        planrl.plan(*counter(effect, goal="(> (x) 0)", more=metric and f"(:metric {metric})"))


def test_a_wide_plateau_is_crossed():
    # Putting one pair of numbers in order puts the next pair out of order.
    names = [f"n{index}" for index in range(20)]
    values = [f"(= (size {name}) {38 - 2 * index})" for index, name in enumerate(names)]
    rising = [f"(< (size {a}) (size {b}))" for a, b in itertools.pairwise(names)]
    files = tiny(
        "(:functions (size ?n))"
        "(:action up :parameters (?n) :precondition (< (size ?n) 40) "
        "  :effect (increase (size ?n) 1))"
        "(:action down :parameters (?n) :precondition (> (size ?n) 0)"
        "  :effect (decrease (size ?n) 1))",
        f"(:objects {' '.join(names)}) (:init {' '.join(values)}) (:goal {' '.join(rising)})",
    )
    steps = planrl.plan(*files, planner="greedy", memory_limit=400).steps
    sizes = [
        38 - 2 * index + steps.count(("up", name)) - steps.count(("down", name))
        for index, name in enumerate(names)
    ]
    assert sizes == sorted(set(sizes))


def test_costs_are_read_afresh_on_each_call():
    task = ground(read(*counter("(increase (x) 1)", "(increase (x) 1)", goal="(= (x) 2)")))
    planner = make_planner("greedy", task)
    for cheap in (0, 1, 0):
        task.strips.costs[:] = 9
        task.strips.costs[cheap] = 1
        assert planner.solve(task.initial, task.goal).tolist() == [cheap, cheap]
