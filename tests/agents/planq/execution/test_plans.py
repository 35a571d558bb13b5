import random

import numpy as np
import pytest

from planrl.planning import Text, ground, plans, read
from planrl.planning.replanning import Replanner, State

ATOMS = 6


def random_task(rng):
    """Return a task, and its operators as sets of preconditions, adds and deletes."""

    def some(most):
        return set(rng.sample(range(ATOMS), rng.randint(0, most)))

    def written(atoms, form="{}"):
        return " ".join(form.format(f"(p{atom})") for atom in atoms)

    operators = [(some(2), add, some(1) - add) for add in (some(1) for _ in range(8))]
    actions = [
        f"(:action a{n} :precondition (and {written(pre)})"
        f" :effect (and {written(add)} {written(delete, '(not {})')}))"
        for n, (pre, add, delete) in enumerate(operators)
    ]
    everything = written(range(ATOMS))
    problem = read(
        Text("d", f"(define (domain d) (:predicates {everything}) {' '.join(actions)})"),
        Text("p", f"(define (problem p) (:domain d) (:init) (:goal (and {everything})))"),
    )
    return ground(problem, True, {f"p{atom}" for atom in range(ATOMS)}), operators


def result(operators, state, steps, task):
    for step in steps:
        pre, add, delete = operators[int(task.operators[step][0][1:])]
        if not pre <= state:
            return None
        state = state - delete | add
    return state


def cases(count):
    for seed in range(count):
        rng = random.Random(seed)
        task, operators = random_task(rng)
        for _ in range(20):
            state, goal = (set(rng.sample(range(ATOMS), size)) for size in (4, 2))
            plan = plans.Plan(task.strips)
            plan.adopt(np.array(rng.choices(range(len(task.operators)), k=4), np.int32))
            holds = np.isin(range(ATOMS), task.state((f"p{atom}",) for atom in state))
            goal_ids = task.state((f"p{atom}",) for atom in goal)

            def outcome(task=task, operators=operators, state=state, plan=plan):
                return result(operators, state, plan.remaining(), task)

            yield plan, holds, goal_ids, goal, outcome


def test_a_check_agrees_with_carrying_the_plan_out():
    verdicts = []
    for plan, holds, goal_ids, goal, outcome in cases(30):
        verdicts.append(goal <= (outcome() or set()))
        assert plans.reaches_goal(plan, holds, goal_ids, False) == verdicts[-1]
    assert 0.05 < np.mean(verdicts) < 0.95


@pytest.mark.parametrize("by_dropping", [True, False])
def test_a_mended_plan_works_and_an_unmended_one_is_unchanged(by_dropping):
    mended = 0
    for plan, holds, goal_ids, goal, outcome in cases(30):
        before = plan.remaining().tolist()
        candidates = np.arange(plan.strips.operator_count, dtype=np.int32)
        if by_dropping:
            worked = plans.repair_by_dropping(plan, holds, goal_ids)
        else:
            worked = plans.repair_by_one_step(plan, holds, goal_ids, candidates)
        assert goal <= outcome() if worked else plan.remaining().tolist() == before
        mended += plan.remaining().tolist() != before
    assert mended > 30


def test_reordering_never_changes_where_a_plan_leads():
    reordered = 0
    for plan, _, _, _, outcome in cases(60):
        before, end = plan.remaining().tolist(), outcome()
        plans.group_by_schema(plan, np.arange(plan.strips.operator_count, dtype=np.int32) % 2, 0)
        assert outcome() == end
        assert sorted(plan.remaining()) == sorted(before)
        reordered += end is not None and plan.remaining().tolist() != before
    assert reordered > 30


def test_the_plan_cache_is_bounded_and_forgets_when_costs_change():
    count = 40
    towns = " ".join(f"t{n}" for n in range(count))
    problem = read(
        Text(
            "d",
            "(define (domain d) (:predicates (at ?t)) (:action go :parameters (?a ?b)"
            " :precondition (at ?a) :effect (and (at ?b) (not (at ?a)))))",
        ),
        Text(
            "p",
            f"(define (problem p) (:domain d) (:objects {towns}) (:init (at t0)) (:goal (at t1)))",
        ),
    )
    task = ground(problem, True)
    replanner, searches = Replanner(task, "astar", task.strips.costs), []
    solve = replanner._planner.solve
    replanner._planner.solve = lambda *given: searches.append(given) or solve(*given)
    trips = [np.array([[start], [end]], np.int32) for start in range(count) for end in range(count)]
    for start, end in [*trips, trips[-1], trips[0]]:
        replanner.solve(State(start), end)
    assert len(searches) == len(trips) + 1

    (direct,) = replanner.solve(State(task.initial), task.goal)
    replanner.set_costs(np.where(np.arange(len(task.operators)) == direct, 3.0, 1.0))
    assert len(replanner.solve(State(task.initial), task.goal)) == 2
