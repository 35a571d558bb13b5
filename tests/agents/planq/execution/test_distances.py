"""Distances from a list of all states, and from the planner."""

import math

import numpy as np
import pytest

from planrl.agents.planq.execution.enumeration import ExactDistances, ReachableStates
from planrl.agents.planq.execution.planner import replanners
from planrl.agents.planq.execution.routes import Hint, PlannedDistances
from tests.agents.planq.ground_tasks import first_states, random_task, towns, written

# The cheapest way is s-a-g, at 3. From d there is none.
ROADS = {"sa": 1, "ag": 2, "sb": 2, "bg": 3, "sg": 9, "sd": 1, "sc": 1, "cs": 1}


def exact(task, costs, most_states=1000):
    states = ReachableStates(task.graph, most_states)
    assert states.add(task.start)
    return ExactDistances(task.symbols, task.goal, costs, states)


def planned(task, costs, hint=None):
    planner = replanners("astar")(task.operators)
    return PlannedDistances(task.symbols, task.goal, costs, planner, task.start, hint or Hint())


def road_map():
    task = towns(" ".join(ROADS))
    return task, np.array([ROADS["".join(name.split()[1:])] for name in task.names], float)


def route(task, *names):
    return np.array([task.operator(name) for name in names], np.int32)


@pytest.mark.parametrize("kind", ["propositional", "lifted"])
def test_exact_distances_and_plans_agree_with_dijkstra(kind):
    found = []
    for seed in range(20):
        problem, task = random_task(kind, seed)
        if kind == "lifted" and len(first_states(problem, 20)) == 20:
            continue
        problem = problem._replace(actions=[a._replace(cost=a.cost + 1) for a in problem.actions])
        by_schema = {action.name: action.cost for action in problem.actions}
        distances = exact(task, np.array([by_schema[n.split()[0]] for n in task.names], float))
        for facts in first_states(problem, 4):
            rest, state = problem._replace(initial=facts), task.read(facts)
            cheapest = rest.cheapest()
            steps = [tuple(name.split()) for name in task.named(distances.plan(state))]
            if cheapest is None:
                assert (distances.of(state), steps) == (math.inf, [])
            else:
                assert distances.of(state) == rest.cost_of(steps) == cheapest
            found.append(cheapest)
    assert None in found
    assert len(set(found)) >= 4


@pytest.mark.parametrize("make", [exact, planned])
def test_the_distances_of_a_road_map(make):
    task, costs = road_map()
    distances = make(task, costs)
    found = {town: distances.of(task.state(f"at {town}")) for town in "sabcdg"}
    assert found == {"s": 3, "a": 2, "b": 3, "c": 4, "d": math.inf, "g": 0}
    assert task.named(distances.plan(task.start)) == ["walk s a", "walk a g"]
    assert distances.after(task.start, task.operator("walk s b")) == 3
    assert len(distances.plan(task.state("at d"))) == 0


@pytest.mark.parametrize("make", [exact, planned])
def test_a_dearer_way_is_a_choice_but_a_dead_end_or_a_round_trip_is_not(make):
    task, costs = road_map()
    choices = task.named(make(task, costs).choices(task.start))
    assert sorted(choices) == ["walk s a", "walk s b", "walk s g"]


def test_a_state_that_the_start_does_not_lead_to_is_listed_when_it_is_met():
    task = towns("sg ab bs")
    distances = exact(task, np.ones(3))
    assert distances.of(task.state("at a")) == 3
    assert distances.of(task.start) == 1


def test_listing_stops_at_its_limit_and_keeps_what_it_had():
    task = towns("sg ab bs")
    states = ReachableStates(task.graph, 3)
    assert states.add(task.start)
    other = states.copy()
    assert not states.add(task.state("at a"))
    assert (states.is_small, len(states.numbers), states.add(task.start)) == (False, 2, True)
    assert other.add(task.state("at b"))
    assert len(states.numbers) == 2


@pytest.mark.parametrize("make", [exact, planned])
def test_repeats_count_the_steps_of_one_schema_that_open_the_plan(make):
    ring = "(:action ring :parameters (?t) :precondition (at ?t) :effect (rung ?t))"
    task = towns("sa ab bg", "(rung ?t)", ring, "(rung g)")
    assert make(task, np.ones(len(task.names))).repeats(task.start, task.operator("walk s a")) == 3


def test_a_valid_route_is_kept_with_no_search_and_a_doubtful_one_is_improved():
    task, costs = road_map()
    steps = route(task, "walk s b", "walk b g")
    kept = planned(task, costs, Hint(steps, is_valid=True))
    assert (kept.of(task.start), kept.after(task.start, steps[0]), kept.searches) == (5, 3, 0)
    assert planned(task, costs, Hint(steps)).of(task.start) == 3


def test_an_avoided_operator_is_only_a_last_resort():
    task, costs = road_map()
    first, second, third = route(task, "walk s a", "walk s b", "walk s g").tolist()
    assert planned(task, costs, Hint(avoided=(first,))).of(task.start) == 5
    assert planned(task, costs, Hint(avoided=(first, second, third))).of(task.start) == 3


def test_a_long_route_is_shortened_and_reordered_with_no_search():
    jobs = [f"j{n}" for n in range(20)]
    task = written(
        "(done ?j)",
        "(:action do :parameters (?j) :precondition (not (done ?j)) :effect (done ?j))",
        ["done j3"],
        f"(and {' '.join(f'(done {job})' for job in jobs)})",
        " ".join(jobs),
    )
    distances = planned(task, np.ones(20), Hint(route(task, *(f"do {job}" for job in jobs))))
    assert distances.of(task.start) == len(distances.choices(task.start)) == 19
    assert distances.after(task.start, task.operator("do j7")) == 18
    rest = task.named(distances.plan(task.state("done j3", "done j7")))
    assert rest == [f"do {job}" for job in jobs if job not in ("j3", "j7")]
    assert distances.searches == 0
