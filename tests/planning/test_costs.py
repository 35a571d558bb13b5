"""Costs that are exact, undefined, negative or dependent on the state."""

import itertools
import random
import re
from fractions import Fraction

import pytest

import planrl
from planrl.planning import PlanningWarning, ground, read
from tests.planning.helpers import is_valid, parse_with_up, tiny
from tests.planning.random_tasks import Numeric, holds, value, write

MINIMISE = "(:metric minimize (total-cost))"
FIELD = """(:predicates (at ?p)) (:functions (speed ?p))
    (:action go :parameters (?a ?b) :precondition (at ?a)
      :effect (and (not (at ?a)) (at ?b) (increase (total-cost) (/ 10 (speed ?b)))))"""
SPEEDS = """(:objects road grass bog)
    (:init (at road) (= (speed road) 5) (= (speed grass) 3) (= (speed bog) 0))"""


def two_ways(direct, first, second, metric=MINIMISE):
    """One step to the goal, or two."""
    actions = [
        f"(:action {name} :precondition {needs} :effect (and {gives} (increase (total-cost) {x})))"
        for name, needs, gives, x in [
            ("direct", "(and)", "(there)", direct),
            ("first", "(and)", "(midway)", first),
            ("second", "(midway)", "(there)", second),
        ]
    ]
    return tiny(f"(:predicates (midway) (there)) {' '.join(actions)}", f"(:goal (there)){metric}")


@pytest.mark.parametrize(
    ("costs", "length", "cost"),
    [
        (("(- 0.3 (+ 0.1 0.2))", 1, 1), 1, 0),
        ((1, 0.1, 0.2), 2, 0.3),
        ((2, "(/ 1 3)", "(/ 2 3)"), 2, 1),
        ((10**15 + 1, 10**15 - 1, 1), 2, 10**15),
        (("1000000000.0002", "1000000000", "0.0001"), 2, 1000000000.0001),
        ((2**62, 2**60, 1), 2, 2**60 + 1),
    ],
)
@pytest.mark.parametrize("planner", ["auto", "astar"])
def test_costs_are_exact(costs, length, cost, planner):
    solution = planrl.plan(*two_ways(*costs), planner=planner)
    assert (len(solution.steps), solution.cost) == (length, cost)


@pytest.mark.parametrize("planner", ["auto", "astar", "graphplan"])
@pytest.mark.filterwarnings("ignore:graphplan does not use")
def test_a_cost_that_is_a_quotient_by_zero_rules_out_one_step(planner):
    message = "(/ 10 (speed bog)) is a quotient by zero, so (go road bog) can never be used"
    with pytest.warns(PlanningWarning, match=re.escape(message)):
        solution = planrl.plan(
            *tiny(FIELD, f"{SPEEDS} (:goal (at grass)) {MINIMISE}"), planner=planner
        )
    assert (solution.plan, solution.cost) == (["(go road grass)"], 10 / 3)


CARRIER = """(:requirements :numeric-fluents) (:predicates (at ?p) (road ?a ?b) (parcel ?p))
    (:functions (load) (fuel-used))
    (:action drive :parameters (?a ?b) :precondition (and (at ?a) (road ?a ?b))
      :effect (and (not (at ?a)) (at ?b) (increase (fuel-used) (+ 1 (load)))))
    (:action collect :parameters (?p) :precondition (and (at ?p) (parcel ?p))
      :effect (and (not (parcel ?p)) (increase (load) 10)))"""
ROUND = """(:objects home near far)
    (:init (at home) (parcel near) (parcel far) (= (load) 0) (= (fuel-used) 0)
      (road home near) (road near home) (road near far) (road far near))
    (:goal (and (at home) (= (load) 20)))"""


@pytest.mark.parametrize("planner", ["auto", "astar"])
def test_a_cost_may_depend_on_the_state(planner):
    # Out empty for 1 + 1, and back for 11 + 21. Collecting on the way out would cost 10 more.
    solution = planrl.plan(
        *tiny(CARRIER, f"{ROUND} (:metric minimize (fuel-used))"), planner=planner
    )
    assert solution.cost == 34
    assert is_valid(solution, parse_with_up(*tiny(CARRIER, ROUND)))


def test_a_learner_gets_the_cost_in_the_initial_state():
    problem = read(*tiny(CARRIER, f"{ROUND} (:metric minimize (fuel-used))"))
    task = ground(problem, from_any_state=True)
    names = [name for name, _ in task.operators]
    assert set(zip(names, task.strips.costs, strict=True)) == {("drive", 1), ("collect", 0)}


@pytest.mark.parametrize(
    ("effects", "goal", "metric", "cost"),
    [
        # Neither `x` nor `y` has an end, so the search must know that no cost is negative.
        (["(increase (x) 1) (increase (y) (x))"], "(>= (x) 5)", "minimize (y)", 1 + 2 + 3 + 4),
        (["(scale-up (x) 2)", "(increase (x) 3)"], "(>= (x) 7)", "minimize (x)", 6),
        (["(p) (when (not (p)) (increase (total-cost) 4))"], "(p)", "minimize (total-cost)", 4),
        (["(p) (forall (?o) (increase (total-cost) 4))"], "(p)", "minimize (total-cost)", 8),
        (["(p) (forall (?o) (assign (x) 4))"], "(p)", "minimize (x)", 3),
        (["(p) (assign (x) 4)", "(assign (x) 0)"], "(p)", "minimize (x)", -1),
        (["(p)", "(when (not (p)) (increase (x) 5)) (p)"], "(p)", "maximize (x)", -5),
    ],
)
@pytest.mark.parametrize("planner", ["auto", "astar"])
def test_a_step_costs_what_it_adds_to_the_metric(effects, goal, metric, cost, planner):
    actions = [f"(:action a{index} :effect (and {each}))" for index, each in enumerate(effects)]
    files = tiny(
        f"(:predicates (p)) (:functions (x) (y)) {' '.join(actions)}",
        f"(:objects a b) (:init (= (x) 1) (= (y) 0)) (:goal {goal}) (:metric {metric})",
    )
    assert planrl.plan(*files, planner=planner, memory_limit=50).cost == cost


def test_a_precondition_shows_that_a_cost_is_never_negative():
    files = tiny(
        """(:functions (stock) (sold))
        (:action buy :effect (and (increase (stock) 1) (increase (total-cost) (+ 1 (stock)))))
        (:action sell :precondition (>= (stock) 1)
          :effect (and (decrease (stock) 1) (increase (sold) 1)))""",
        f"(:init (= (stock) 0) (= (sold) 0)) (:goal (>= (sold) 3)) {MINIMISE}",
    )
    assert planrl.plan(*files, optimal=True, memory_limit=50).plan == ["(buy)", "(sell)"] * 3


KNAPSACK = """(:predicates (packed ?i) (closed)) (:functions (room) (worth) (size ?i) (price ?i))
    (:action pack :parameters (?i)
      :precondition (and (not (packed ?i)) (not (closed)) (>= (room) (size ?i)))
      :effect (and (packed ?i) (decrease (room) (size ?i)) (increase (worth) (price ?i))))
    (:action close :effect (closed))"""


@pytest.mark.parametrize("planner", ["auto", "astar"])
def test_maximize_takes_gains_that_the_goal_does_not_need(planner):
    rng = random.Random(0)
    items = {f"i{index}": (rng.randint(1, 9), rng.randint(1, 9)) for index in range(8)}
    values = [
        f"(= (size {i}) {size}) (= (price {i}) {price})" for i, (size, price) in items.items()
    ]
    files = tiny(
        KNAPSACK,
        f"(:objects {' '.join(items)}) (:init (= (room) 20) (= (worth) 0) {' '.join(values)})"
        "(:goal (closed)) (:metric maximize (worth))",
    )
    choices = (c for count in range(9) for c in itertools.combinations(items.values(), count))
    best = max(sum(p for _, p in choice) for choice in choices if sum(s for s, _ in choice) <= 20)
    assert planrl.plan(*files, planner=planner).cost == -best


MINT = """(:predicates (done) (trapped)) (:functions (coins))
    (:action stop :precondition (not (trapped)) :effect (done))
    (:action mint :effect (and (increase (coins) 1) {}))"""
RICHES = "(:init (= (coins) 0)) (:goal {}) (:metric maximize (coins))"


def test_gains_without_end_leave_no_best_plan():
    files, message = tiny(MINT.format(""), RICHES.format("(done)")), r"repeating \(mint\) improves"
    with pytest.raises(planrl.InputError, match=message):
        planrl.plan(*files, optimal=True)
    with pytest.warns(PlanningWarning, match=message):
        assert "(stop)" in planrl.plan(*files).plan


def test_gains_without_end_do_not_count_where_the_goal_is_lost():
    files = tiny(MINT.format("(trapped) (not (done))"), RICHES.format("(done)"))
    assert planrl.plan(*files, optimal=True).plan == ["(stop)"]


def test_gains_among_endless_states_give_a_plan_but_no_proof():
    files = tiny(MINT.format(""), RICHES.format("(> (coins) 2)"))
    assert 3 <= len(planrl.plan(*files).steps) < 200
    with pytest.raises(planrl.LimitError, match="an action may improve the metric"):
        planrl.plan(*files, optimal=True, memory_limit=2)


@pytest.mark.filterwarnings("ignore:graphplan does not use")
def test_a_planner_for_strips_refuses_a_negative_cost():
    with pytest.raises(planrl.InputError, match="graphplan cannot handle costs that are negative"):
        planrl.plan(*two_ways(1, 1, 1, "(:metric maximize (total-cost))"), planner="graphplan")


def test_a_learner_is_told_that_gains_do_not_count():
    problem = read(*tiny(MINT.format(""), RICHES.format("(done)")))
    with pytest.warns(PlanningWarning, match="what mint gains is not counted"):
        assert not ground(problem, from_any_state=True).strips.costs.any()


def best_final_value(problem, measure):
    """Return the least value of `measure` in a goal state that can be reached, or None."""
    states = [problem.completed(problem.initial)]
    seen = set(states)
    for state in states:
        fresh = {successor for _, successor in problem.successors(state).values()} - seen
        states += fresh
        seen |= fresh
    ends = [value(measure, state, {}) for state in states if holds(problem.goal, state, {})]
    return min(ends, default=None)


@pytest.mark.parametrize("depth", [0, 1])
def test_the_best_plan_for_any_linear_metric_agrees_with_brute_force(depth):
    gains = 0
    for seed in range(40):
        problem, rng = Numeric(seed).problem(depth), random.Random(seed)
        problem = problem._replace(goal=("and", problem.goal[1 + seed % 2 * 2]))
        measure = "+", ("*", rng.choice([-1, 2]), ("x",)), ("/", ("y", "a"), rng.choice([-3, 1]))
        domain, text = problem.texts()
        text = text._replace(content=text.content.replace("(total-cost)", write(measure)))
        if (best := best_final_value(problem, measure)) is None:
            continue
        start = value(measure, problem.initial, {})
        for planner in ("astar", "auto", "greedy"):
            solution, state = planrl.plan(domain, text, planner=planner), problem.initial
            for step in solution.steps:
                _, state = problem.successors(state)[step]
            assert holds(problem.goal, state, {})
            assert solution.cost == float(value(measure, state, {}) - start)
            assert planner == "greedy" or value(measure, state, {}) == best
        gains += best - start < Fraction(0)
    assert gains >= 5
