import collections
import itertools
import random
from math import dist

import numpy as np
import pytest

import planrl
from planrl.planning import PLANNERS, ground, make_planner, read
from planrl.planning.search import portfolio
from planrl.planning.search.astar import AStar
from planrl.planning.search.lmcut import LandmarkCut
from tests.planning import random_tasks
from tests.planning.helpers import (
    SEARCHES,
    blocks,
    is_valid,
    parse_with_up,
    pigeons,
    run_in_short_turns,
    steps_of,
    tiny,
)

DISTINCT_PLANNERS = [name for name in PLANNERS if name != "auto"]
CHORES = tiny(
    "(:predicates (done ?j) (ready))"
    "(:action one :parameters (?j) :effect (done ?j))"
    "(:action prepare :effect (ready))"
    "(:action all :precondition (ready) :effect (forall (?j) (done ?j)))",
    "(:objects a b c) (:goal (forall (?j) (done ?j)))",
)


def grid(size):
    moves = {"north": (0, -1), "south": (0, 1), "east": (1, 0), "west": (-1, 0)}
    cells = set(itertools.product(range(size), repeat=2))
    roads = [
        f"({name} c{x}-{y} c{x + dx}-{y + dy})"
        for (x, y), (name, (dx, dy)) in itertools.product(sorted(cells), moves.items())
        if (x + dx, y + dy) in cells
    ]
    actions = [
        f"(:action {name} :parameters (?a ?b) :precondition (and (at ?a) ({name} ?a ?b))"
        "  :effect (and (at ?b) (not (at ?a))))"
        for name in moves
    ]
    files = tiny(
        f"(:predicates (at ?a) {' '.join(f'({name} ?a ?b)' for name in moves)}) {''.join(actions)}",
        f"(:objects {' '.join(f'c{x}-{y}' for x, y in sorted(cells))})"
        f"(:init (at c0-0) {' '.join(roads)}) (:goal (at c{size - 1}-{size - 1}))",
    )
    return ground(read(*files), from_any_state=True)


@pytest.fixture(scope="module")
def random_problems():
    """Problems with their unpruned tasks, so that the planners meet the unsolvable ones too."""
    problems = [random_tasks.propositional(seed) for seed in range(600)]
    return [(p, ground(read(*p.texts()), from_any_state=True), p.cheapest()) for p in problems]


@pytest.mark.parametrize("name", DISTINCT_PLANNERS)
def test_planner_agrees_with_brute_force(name, random_problems):
    solvable = collections.Counter()
    for problem, task, cheapest in random_problems:
        plan = make_planner(name, task).solve(task.initial, task.goal)
        assert (plan is None) == (cheapest is None)
        solvable[plan is not None] += 1
        if plan is not None:
            cost = problem.cost_of(steps_of(task, plan))
            assert name != "astar" or cost == cheapest
    assert min(solvable[True], solvable[False]) > 150


@pytest.mark.parametrize("make", SEARCHES.values(), ids=SEARCHES)
def test_each_search_of_the_portfolio_agrees_with_brute_force(make, random_problems):
    for problem, task, cheapest in random_problems:
        plan = run_in_short_turns(make(task), task)
        assert (plan is None) == (cheapest is None)
        assert plan is None or problem.cost_of(steps_of(task, plan)) >= cheapest


def test_later_searches_answer_as_new_ones_do(monkeypatch):
    monkeypatch.setattr(portfolio, "_HEAD_START_WORK", 0)
    monkeypatch.setattr(portfolio, "_HEAD_START_WORK_PER_OPERATOR", 0)
    files = blocks(9)
    assert is_valid(planrl.plan(*files), parse_with_up(*files))
    task = ground(read(*files))
    reused = make_planner("greedy", task)
    for count in (8, 3, 6):
        fresh = make_planner("greedy", task).solve(task.initial, task.goal[:count])
        np.testing.assert_equal(reused.solve(task.initial, task.goal[:count]), fresh)


def test_an_easy_task_builds_no_later_searches(monkeypatch):
    monkeypatch.setattr(portfolio.Portfolio, "_later_searches", None)
    assert planrl.plan(*blocks(6)).cost == 10


def test_landmark_cut_alone_finds_the_cheapest_plan(random_problems):
    for problem, task, cheapest in random_problems:
        astar = AStar(task, heuristic=LandmarkCut)
        astar.start(task.initial, task.goal)
        plan = astar.advance()
        assert (plan if plan is None else problem.cost_of(steps_of(task, plan))) == cheapest


def test_blind_astar_finds_the_cheapest_plan_strictly_below_a_bound(random_problems):
    for problem, task, cheapest in random_problems:
        astar = AStar(task)
        astar.start(task.initial, task.goal)
        plan = astar.advance()
        assert (plan if plan is None else problem.cost_of(steps_of(task, plan))) == cheapest
        for margin in () if cheapest is None else (0.0, 0.1):
            astar.start(task.initial, task.goal, below=cheapest + margin)
            assert (astar.advance() is None) == (margin == 0)


@pytest.mark.parametrize("name", DISTINCT_PLANNERS)
def test_a_reused_planner_answers_as_a_new_one_does(name):
    task = ground(read(*blocks(4)), from_any_state=True)
    reused = make_planner(name, task)
    rng = random.Random(0)
    on_atoms = [index for index, atom in enumerate(task.atoms) if atom[0] == "on"]
    for _ in range(25):
        goal = np.array(sorted(rng.sample(on_atoms, 2)), np.int32)
        fresh = make_planner(name, task).solve(task.initial, goal)
        np.testing.assert_equal(reused.solve(task.initial, goal), fresh)


@pytest.mark.parametrize("name", DISTINCT_PLANNERS)
@pytest.mark.parametrize("files", [blocks(4, ring=True), pigeons(5)])
def test_a_goal_whose_pairs_are_all_reachable_is_proved_impossible(name, files):
    # No mutex shows it, so GraphPlan needs its no-goods to stop.
    with pytest.raises(planrl.UnsolvableError, match="the search proved"):
        planrl.plan(*files, planner=name)


@pytest.mark.parametrize("name", DISTINCT_PLANNERS)
def test_plans_pass_an_independent_validator(name):
    files = blocks(5)
    assert is_valid(planrl.plan(*files, planner=name), parse_with_up(*files))


def test_auto_finds_the_cheapest_plan_of_a_small_task_where_greedy_does_not():
    assert planrl.plan(*CHORES, planner="greedy").cost == 3
    assert planrl.plan(*CHORES).plan == ["(prepare)", "(all)"]


def test_graphplan_searches_on_after_the_graph_levels_off():
    # One job at a time: the graph levels off at once, and the plan needs 11 layers.
    files = tiny(
        "(:predicates (done ?j) (rested))"
        "(:action work :parameters (?j) :precondition (rested)"
        "  :effect (and (done ?j) (not (rested))))"
        "(:action rest :effect (rested))",
        "(:objects a b c d e f) (:init (rested))"
        "(:goal (and (done a) (done b) (done c) (done d) (done e) (done f)))",
    )
    assert len(planrl.plan(*files, planner="graphplan").steps) == 11


def test_graphplan_prefers_fewer_layers_to_fewer_actions():
    assert sorted(planrl.plan(*CHORES, planner="graphplan").plan) == [
        "(one a)",
        "(one b)",
        "(one c)",
    ]


@pytest.mark.parametrize("costs", [(1, 1, 1, 1), (5.3, 0.1, 7.7, 1 / 3)])
def test_greedy_crosses_an_open_grid_with_one_turn(costs):
    task = grid(12)
    cost_of = dict(zip(["north", "south", "east", "west"], costs, strict=True))
    task.strips.costs[:] = [cost_of[name] for name, _ in task.operators]
    planner, rng = make_planner("greedy", task), random.Random(0)
    for _ in range(50):
        x, y, goal_x, goal_y = (rng.randrange(12) for _ in range(4))
        state, goal = task.state([("at", f"c{x}-{y}")]), task.state([("at", f"c{goal_x}-{goal_y}")])
        names = [task.operators[index][0] for index in planner.solve(state, goal)]
        assert len(names) == abs(x - goal_x) + abs(y - goal_y)
        assert len(list(itertools.groupby(names))) <= 2


def test_greedy_counts_goals_where_the_relaxed_plan_misleads():
    # Each cell visited leaves others behind. By relaxed plans alone this takes 8,000 states.
    cells = {(x, y): f"c{x}-{y}" for x, y in itertools.product(range(24), repeat=2)}
    roads = {(cells[a], cells[b]) for a, b in itertools.permutations(cells, 2) if dist(a, b) == 1}
    files = tiny(
        "(:predicates (at ?a) (road ?a ?b) (seen ?a))"
        "(:action go :parameters (?a ?b) :precondition (and (at ?a) (road ?a ?b))"
        "  :effect (and (at ?b) (seen ?b) (not (at ?a))))",
        f"(:objects {' '.join(cells.values())}) (:goal (forall (?a) (seen ?a)))"
        f"(:init (at c12-12) {' '.join(f'(road {a} {b})' for a, b in sorted(roads))})",
    )
    task = ground(read(*files))
    planner = make_planner("greedy", task)
    route = ["c12-12", *(to for *_, to in steps_of(task, planner.solve(task.initial, task.goal)))]
    assert set(itertools.pairwise(route)) <= roads
    assert set(route[1:]) == set(cells.values())
    assert planner.first.search.registry.size < 1000


@pytest.mark.parametrize("name", ["greedy", "astar"])
def test_costs_are_read_afresh_on_each_call(name):
    task = grid(3)
    planner = make_planner(name, task)
    goal = task.state([("at", "c1-0")])
    (direct,) = planner.solve(task.initial, goal)
    task.strips.costs[direct] = 10
    detour = steps_of(task, planner.solve(task.initial, goal))
    assert [step[0] for step in detour] == ["south", "east", "north"]


@pytest.mark.parametrize("name", ["greedy", "astar", "graphplan"])
def test_an_atom_id_out_of_range_is_refused(name):
    task = grid(2)
    with pytest.raises(IndexError):
        make_planner(name, task).solve(task.initial, np.array([4], np.int32))
