"""What numbers and derived predicates share: brute force, and planners that refuse them."""

import random

import numpy as np
import pytest

import planrl
from planrl.planning import Budget, ground, make_planner, read
from planrl.planning.search.astar import AStar
from planrl.planning.search.core import Search, advance_state, restart
from planrl.planning.search.lmcut import LandmarkCut
from planrl.planning.search.states import contains, find_applicable
from tests.planning.helpers import SEARCHES, run_in_short_turns, steps_of, tiny
from tests.planning.random_tasks import Derived, DerivedNumeric, Lifted, Numeric, holds

KINDS = [(Lifted, 2), (Numeric, 0), (Numeric, 2), (Derived, 1), (Derived, 2), (DerivedNumeric, 1)]
SEEDS = range(30)
FEATURES = {
    "numeric fluents": tiny(
        "(:functions (x)) (:action add :effect (increase (x) 1))",
        "(:init (= (x) 0)) (:goal (> (x) 1))",
    ),
    "derived predicates": tiny(
        "(:predicates (on) (lit)) (:derived (lit) (on)) (:action press :effect (on))",
        "(:goal (lit))",
    ),
}


@pytest.mark.parametrize(("kind", "depth"), KINDS)
def test_every_search_agrees_with_brute_force(kind, depth):
    solved = 0
    for seed in SEEDS:
        problem = kind(seed).problem(depth)
        cheapest, task = problem.cheapest(), ground(read(*problem.texts()), extended=True)
        searches = [
            AStar(task, heuristic=LandmarkCut),
            *(make(task) for make in SEARCHES.values()),
        ]
        plans = [run_in_short_turns(search, task) for search in searches]
        plans += [
            make_planner(name, task).solve(task.initial, task.goal) for name in ("greedy", "astar")
        ]
        if cheapest is None:
            assert all(plan is None for plan in plans)
            continue
        costs = [problem.cost_of(steps_of(task, plan)) for plan in plans]
        assert costs[0] == costs[-1] == cheapest
        solution = planrl.plan(*problem.texts())
        assert problem.cost_of(solution.steps) == solution.cost
        solved += bool(solution.steps)
    assert 1 <= solved < len(SEEDS)


@pytest.mark.parametrize(("kind", "depth"), KINDS)
def test_a_random_walk_keeps_step_with_the_interpreter(kind, depth):
    steps = 0
    for seed in SEEDS:
        problem, rng = kind(seed).problem(depth), random.Random(seed)
        task = ground(read(*problem.texts()), extended=True)
        search, state = Search(task, Budget(), ()), problem.completed(problem.initial)
        restart(search, task.initial, task.goal)
        for _ in range(8):
            assert contains(search.state, search.goal) == holds(problem.goal, state, {})
            found = {}
            for operator in search.applicable[
                : find_applicable(search.operators, search.state, search.applicable)
            ]:
                advance_state(search, operator, successor := search.state.copy())
                if np.any(successor):
                    found[steps_of(task, [operator])[0]] = successor
            expected = problem.successors(state)
            assert set(found) == set(expected) & set(steps_of(task, range(len(task.operators))))
            if found:
                step, steps = rng.choice(sorted(found)), steps + 1
                search.state[:], state = found[step], expected[step][1]
    assert steps > 30


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("planner", ["graphplan", "pyperplan", "up:any"])
def test_a_planner_refuses_by_name_what_it_cannot_handle(planner, feature):
    with pytest.raises(planrl.InputError, match=f"{planner} cannot handle {feature}"):
        planrl.plan(*FEATURES[feature], planner=planner)
    with pytest.raises(planrl.InputError, match=f"{planner} cannot handle {feature}"):
        make_planner(planner, ground(read(*FEATURES[feature])))
