import _thread
import gc
import threading

import pytest

import planrl
from planrl.planning import Budget, ground, make_planner, read
from planrl.planning.pddl.syntax import MAX_FILE_BYTES, MAX_NESTING
from tests.planning.helpers import CANAL, TRIP, blocks, pigeons, texts, tiny

PLANNERS = ["greedy", "astar", "graphplan", "pyperplan"]
ENDLESS = pigeons(24)
OBJECTS = f"(:objects {' '.join(f'o{index}' for index in range(200))})"


def nested(depth):
    goal = "(or (and " * (depth // 2) + "(moored q3)" + "))" * (depth // 2)
    return texts(CANAL, TRIP.replace("(moored q3)", goal))


@pytest.mark.parametrize("planner", PLANNERS)
def test_the_time_limit_ends_a_search(planner):
    with pytest.raises(planrl.LimitError, match=r"time limit of 0\.2 s"):
        planrl.plan(*ENDLESS, planner=planner, time_limit=0.2)


@pytest.mark.parametrize("planner", PLANNERS)
def test_the_memory_limit_ends_a_search(planner):
    files, limit = (blocks(34, ring=True), 4) if planner == "graphplan" else (ENDLESS, 1)
    with pytest.raises(planrl.LimitError, match=f"the search needs .* limit of {limit} MB"):
        planrl.plan(*files, planner=planner, memory_limit=limit)


@pytest.mark.parametrize("name", ["greedy", "astar", "graphplan"])
def test_ctrl_c_ends_a_compiled_search_and_leaves_the_planner_usable(name):
    task = ground(read(*ENDLESS))
    planner = make_planner(name, task)
    easy = planner.solve(task.initial, task.goal[:2])
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            planner.solve(task.initial, task.goal)
    finally:
        timer.cancel()
    assert planner.solve(task.initial, task.goal[:2]).tolist() == easy.tolist()


def test_the_memory_limit_holds_for_grounding_too():
    with pytest.raises(planrl.LimitError, match=r"grounding needs .* limit of 2 MB"):
        planrl.plan(*blocks(100), memory_limit=2)


def test_the_garbage_collector_runs_again_after_a_refusal():
    with pytest.raises(planrl.InputError):
        planrl.plan(*texts(TRIP, CANAL))
    assert gc.isenabled()


def test_too_many_parameters_are_refused():
    action = f"(:action wide :parameters ({' '.join(f'?x{index}' for index in range(201))}))"
    with pytest.raises(planrl.InputError, match="at most 200 variables, found 201"):
        read(*tiny(action, "(:goal (and))"))


def test_nesting_is_read_up_to_the_limit_and_refused_past_it():
    assert planrl.plan(*nested(MAX_NESTING - 4)).cost == 2
    with pytest.raises(planrl.InputError, match=r"problem\.pddl:7: .* limit of 200"):
        read(*nested(100_000))


def test_every_kind_of_formula_may_nest_up_to_the_limit():
    half = MAX_NESTING // 2 - 3
    amount = "(+ 0 (* 1 " * half + "1" + "))" * half
    condition = "(or (q) (and (p) " * half + "(> (x) 0)" + "))" * half
    effect = "(when (p) (forall (?a) " * half + "(increase (x) 1)" + "))" * half
    files = tiny(
        f"(:predicates (p) (q) (r)) (:functions (x)) (:derived (r) {condition})"
        f"(:action a :precondition (not (r)) :effect (and (p) (increase (x) {amount})))"
        f"(:action b :precondition {condition} :effect (and (q) {effect}))",
        "(:objects o) (:init (= (x) 0)) (:goal (= (x) 2))",
    )
    assert planrl.plan(*files).plan == ["(a)", "(b)"]


def test_a_planner_that_ran_out_of_memory_is_still_usable():
    task = ground(read(*ENDLESS))
    planner = make_planner("greedy", task, Budget(memory_mb=2))
    for _ in range(2):
        with pytest.raises(planrl.LimitError):
            planner.solve(task.initial, task.goal)
        assert len(planner.solve(task.initial, task.goal[:2])) == 2


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "huge.pddl").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(planrl.InputError, match="larger than the limit of 64 MB"):
        read(tmp_path / "huge.pddl", tmp_path / "huge.pddl")


@pytest.mark.parametrize(
    "action",
    [
        ":parameters (?a ?b ?c ?d ?e) :effect (p ?a)",
        ":effect (forall (?a ?b) (forall (?c ?d) (p ?d)))",
        ":effect (forall (?a) (when (p ?a) (and (q ?a) (not (p o1)))))",
        ":precondition (or (q o1) (forall (?a) (or (p ?a) (q ?a)))) :effect (p o1)",
    ],
)
def test_a_grounding_that_would_not_fit_is_refused(action):
    files = tiny(
        f"(:predicates (p ?a) (q ?a)) (:action big {action})"
        "(:action set :parameters (?a) :effect (and (p ?a) (q ?a)))",
        f"{OBJECTS} (:goal (p o1))",
    )
    with pytest.raises(planrl.LimitError, match=r"too large at action big: .* limit is \d"):
        planrl.plan(*files, optimal=True)


@pytest.mark.parametrize(
    "limit", [{"time_limit": 0}, {"time_limit": "3"}, {"memory_limit": float("nan")}]
)
def test_a_senseless_limit_is_refused(limit):
    with pytest.raises(planrl.InputError, match="must be above 0"):
        planrl.plan(*texts(CANAL, TRIP), **limit)
