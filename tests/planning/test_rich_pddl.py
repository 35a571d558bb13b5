"""Lifted problems, with and without quantifiers, disjunction and conditional effects."""

import itertools
import random
import re

import pytest

import planrl
from planrl.planning import ground, read
from planrl.planning.grounding import stages
from planrl.planning.task import operator_rows
from tests.planning import random_tasks
from tests.planning.helpers import is_valid, parse_with_up, tiny

BRIEFCASE = tiny(
    """(:requirements :adl) (:types item place)
    (:predicates (case-at ?p - place) (at ?i - item ?p - place) (packed ?i - item))
    (:action carry :parameters (?a ?b - place) :precondition (case-at ?a)
      :effect (and (not (case-at ?a)) (case-at ?b)
        (forall (?i - item) (when (packed ?i) (and (not (at ?i ?a)) (at ?i ?b))))))
    (:action pack :parameters (?i - item)
      :precondition (exists (?p - place) (and (case-at ?p) (at ?i ?p))) :effect (packed ?i))
    (:action unpack :parameters (?i - item) :effect (not (packed ?i)))""",
    """(:objects pen pay - item home work - place)
    (:init (case-at home) (at pen home) (at pay home) (packed pay))
    (:goal (and (at pen work) (at pay home) (or (case-at home) (packed pay))))""",
)


@pytest.mark.parametrize(("depth", "max_choices"), [(0, 6), (1, 6), (2, 6), (2, 0), (3, 0)])
def test_plans_agree_with_brute_force(depth, max_choices, monkeypatch):
    monkeypatch.setattr(stages, "MAX_CHOICES", max_choices)
    solved = 0
    for seed in range(200):
        problem = random_tasks.lifted(seed, depth)
        cheapest = problem.cheapest()
        if cheapest is None:
            with pytest.raises(planrl.UnsolvableError):
                planrl.plan(*problem.texts())
            continue
        solved += 1
        best, quick = (
            planrl.plan(*problem.texts(), optimal=True),
            planrl.plan(*problem.texts(), planner="greedy"),
        )
        assert problem.cost_of(best.steps) == best.cost == cheapest
        assert problem.cost_of(quick.steps) == quick.cost
    assert 40 < solved < 160


@pytest.mark.parametrize("depth", [0, 2])
def test_a_task_for_any_state_has_the_transitions_of_any_state(depth):
    changing = [("p",), *itertools.product("qr", "abc")]
    for seed in range(60):
        problem = random_tasks.lifted(seed, depth)._replace(goal=("and", *changing))
        task = ground(read(*problem.texts()), from_any_state=True, observed={"p", "q", "r"})
        static = problem.initial - set(changing)
        state = static | set(random.Random(seed).sample(changing, 3))
        ids = set(task.state(state).tolist())
        found = {
            ((name, *arguments), frozenset(ids - set(deletes) | set(adds)))
            for (name, arguments), (needs, adds, deletes) in zip(
                task.operators, operator_rows(task.strips), strict=True
            )
            if ids >= set(needs)
        }
        successors = problem.successors(state).items()
        assert found == {(step, frozenset(task.state(after))) for step, (_, after) in successors}


@pytest.mark.parametrize("planner", ["greedy", "astar", "graphplan", "pyperplan"])
def test_briefcase_plans_pass_an_independent_validator(planner):
    assert is_valid(planrl.plan(*BRIEFCASE, planner=planner), parse_with_up(*BRIEFCASE))


def test_chains_of_stages_have_the_transitions_of_any_state(monkeypatch):
    monkeypatch.setattr(stages, "MAX_CHOICES", 0)
    changing = [("p",), *itertools.product("qr", "abc")]
    for seed in range(150):
        problem, rng = random_tasks.lifted(seed, 3), random.Random(seed)
        # One token allows one step, so the goal is reached only if that step does just this.
        actions = [
            action._replace(
                precondition=("and", action.precondition, ("token",)),
                effect=("and", action.effect, ("not", ("token",))),
            )
            for action in problem.actions
        ]
        state = problem.initial - set(changing) | {("token",), *rng.sample(changing, 3)}
        problem = problem._replace(
            arities=problem.arities | {"token": 0}, actions=actions, initial=state
        )
        for _, after in list(problem.successors(state).values())[:2]:
            goal = [atom if atom in after else ("not", atom) for atom in changing]
            exact = problem._replace(goal=("and", *goal))
            assert (
                exact.cost_of(planrl.plan(*exact.texts(), optimal=True).steps) == exact.cheapest()
            )


@pytest.mark.parametrize("planner", ["auto", "astar", "pyperplan"])
def test_many_conditional_effects_are_not_multiplied_out(planner):
    items = [f"i{index}" for index in range(30)]
    packed = " ".join(f"(at {item} home) (packed {item})" for item in items)
    files = tiny(
        BRIEFCASE[0].content.removeprefix("(define (domain d)")[:-1],
        f"(:objects {' '.join(items)} - item home work - place) (:init (case-at home) {packed})"
        "(:goal (forall (?i - item) (at ?i work)))",
    )
    solution = planrl.plan(*files, planner=planner)
    assert (solution.plan, solution.cost) == (["(carry home work)"], 1)


def test_many_disjunctions_in_a_precondition_are_not_multiplied_out():
    files = tiny(
        "(:predicates (fragile ?x) (wrapped ?x) (sent))"
        "(:action wrap :parameters (?x) :effect (wrapped ?x))"
        "(:action crack :parameters (?x) :effect (fragile ?x))"
        "(:action send :precondition (forall (?x) (imply (fragile ?x) (wrapped ?x)))"
        "  :effect (sent))",
        f"(:objects {' '.join(f'o{index}' for index in range(40))})"
        "(:init (fragile o7)) (:goal (sent))",
    )
    assert planrl.plan(*files, optimal=True).plan == ["(wrap o7)", "(send)"]


def test_a_quantifier_is_written_out_once_for_the_variables_that_it_uses():
    # Once for each of the 130 * 130 instances, it would pass the limit.
    files = tiny(
        "(:predicates (needs ?a ?b) (made ?a) (sent ?a ?b))"
        "(:action make :parameters (?a) :effect (made ?a))"
        "(:action send :parameters (?a ?to) :effect (sent ?a ?to)"
        "  :precondition (forall (?b) (imply (needs ?a ?b) (made ?b))))",
        f"(:objects {' '.join(f'o{index}' for index in range(130))})"
        "(:init (needs o1 o2)) (:goal (sent o1 o3))",
    )
    assert planrl.plan(*files).plan == ["(make o2)", "(send o1 o3)"]


def test_many_disjunctions_in_a_goal_are_not_multiplied_out():
    files = tiny(
        "(:predicates (red ?x) (blue ?x))"
        "(:action redden :parameters (?x) :effect (red ?x))"
        "(:action blue :parameters (?x) :effect (blue ?x))",
        f"(:objects {' '.join(f'o{index}' for index in range(60))})"
        "(:goal (forall (?x) (or (red ?x) (blue ?x))))",
    )
    assert planrl.plan(*files).cost == 60


@pytest.mark.parametrize(
    ("goal", "named"),
    [("(exists (?x) (red ?x))", "(or (red a) (red b))"), ("(forall (?x) (big ?x))", "every state")],
)
def test_an_unreachable_part_of_a_goal_is_named(goal, named):
    files = tiny(
        "(:predicates (red ?x) (big ?x)) (:action wash :parameters (?x) :effect (not (red ?x)))",
        f"(:objects a b) (:init (big a)) (:goal {goal})",
    )
    with pytest.raises(planrl.UnsolvableError, match=re.escape(named)):
        planrl.plan(*files)


def test_a_disjunctive_goal_is_refused_for_replanning():
    with pytest.raises(planrl.InputError, match="without or and exists"):
        ground(read(*BRIEFCASE), from_any_state=True)
