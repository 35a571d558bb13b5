import heapq
import itertools
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planrl.planning import Budget, ground, read
from planrl.planning.search import novelty, queue, registry, states
from planrl.planning.search.core import Search, restart
from planrl.planning.search.landmarks import LandmarkCount
from planrl.planning.search.meter import Meter
from planrl.planning.search.neighbourhood import Neighbourhood
from planrl.planning.search.relaxed_plans import relaxed_plan
from planrl.planning.search.shortening import shorten
from tests.planning.helpers import CANAL, TRIP, blocks, steps_of, texts, tiny

PAIRS = st.tuples(st.integers(0, 9).map(float), st.integers(0, 9))


@given(st.lists(PAIRS, min_size=150), st.lists(st.none() | PAIRS))
def test_the_queue_pops_as_heapq_does(first, later):
    ours, reference = queue.Queue(Meter(Budget())), []
    for pair in first + later + [None] * (len(first) + len(later)):
        if pair:
            queue.push(ours, *pair)
            heapq.heappush(reference, pair)
        elif reference:
            item = queue.pop(ours)
            assert (ours.key, item) == heapq.heappop(reference)
    assert ours.size == 0


def test_the_registry_numbers_states_as_a_dict_does_and_forgets_them_all():
    states = registry.Registry(Meter(Budget()), word_count=2, columns=())
    for seed in range(3):
        reference = {}
        for row in np.random.default_rng(seed).integers(-20, 20, (2000, 2)):
            assert registry.register(states, row) == reference.setdefault(
                tuple(row), len(reference)
            )
        registry.forget(states)
        assert not states.slots.any()


def test_shortening_removes_a_detour():
    task = ground(read(*blocks(2)), from_any_state=True)
    detour = [("lift", ("b1",)), ("drop", ("b1",))]
    direct = [("lift", ("b0",)), ("stack", ("b0", "b1"))]
    plan = np.array([task.operators.index(step) for step in detour + direct], np.int32)
    short = shorten(Search(task, Budget(), ()), task.initial, task.goal, plan)
    assert [task.operators[index] for index in short] == direct


def test_the_neighbourhood_has_a_short_cut_that_leaving_steps_out_cannot_make():
    files = texts(CANAL, TRIP.replace("(water q1 q2)", "(water q1 q2) (water q1 q3)"))
    task = ground(read(*files))
    long_way = np.array([0, 2], np.int32)
    assert steps_of(task, long_way) == [("sail", "q1", "q2"), ("sail", "q2", "q3")]
    plan = Neighbourhood(task, Budget()).improve(task.initial, task.goal, long_way, 1000)
    assert steps_of(task, plan) == [("sail", "q1", "q3")]


def test_novelty_is_the_size_of_the_least_new_set_of_atoms():
    task = ground(read(*blocks(8)))
    search, rng = Search(task, Budget(), ()), random.Random(0)
    table, seen, answers = novelty.Novelty(search), set(), set()
    pool, atoms, kind = rng.sample(range(len(task.atoms)), 14), set(), -1
    for _ in range(400):
        states.pack(search.operators, np.array(sorted(atoms), np.int32), search.state)
        atoms, old_kind, kind = {*rng.sample(pool, 3)}, kind, rng.randrange(3)
        states.pack(search.operators, np.array(sorted(atoms), np.int32), search.successor)
        sets = {
            (kind, *group) for n in (1, 2) for group in itertools.combinations(sorted(atoms), n)
        }
        answers.add(answer := min((len(new) - 1 for new in sets - seen), default=3))
        assert novelty.novelty_of(table, search, kind, kind == old_kind) == answer
        seen |= sets
    assert answers == {1, 2, 3}


def first_estimate(files, make_heuristic):
    task = ground(read(*files))
    search = Search(task, Budget(), ("last_steps",))
    heuristic = make_heuristic(task, search)
    restart(search, task.initial, task.goal)
    search.parent = -1
    return heuristic.evaluate(heuristic, search)


@pytest.mark.parametrize(("more", "count"), [("", 2), ("(water q1 q3)", 1)])
def test_a_landmark_is_an_atom_with_no_way_round_it(more, count):
    files = texts(CANAL, TRIP.replace("(water q1 q2)", f"(water q1 q2) {more}"))
    assert first_estimate(files, LandmarkCount) == count


@pytest.mark.parametrize(
    ("goal", "count"), [("(>= (x) 10)", 4), ("(> (x) 10)", 5), ("(< (x) 0)", 2)]
)
def test_the_relaxed_plan_repeats_an_action_as_often_as_a_number_needs(goal, count):
    files = tiny(
        "(:predicates (on)) (:functions (x)) (:action start :effect (on))"
        "(:action add :precondition (on) :effect (increase (x) 3))"
        "(:action flip :precondition (on) :effect (assign (x) -1))",
        f"(:init (= (x) 1)) (:goal {goal})",
    )
    assert first_estimate(files, relaxed_plan) == count


def test_kernels_give_the_same_plans_when_interpreted():
    # NumPy checks every index, which compiled code does not.
    script = (
        "import planrl; from tests.planning.helpers import blocks\n"
        "for name in 'greedy', 'astar', 'graphplan': print(planrl.plan(*blocks(4), planner=name))\n"
        "from tests.planning.random_tasks import DerivedNumeric\n"
        "from tests.planning.helpers import SEARCHES, run_in_short_turns\n"
        "from planrl.planning import ground, read\n"
        "for seed in range(6):\n"
        "    task = ground(read(*DerivedNumeric(seed).problem(1).texts()))\n"
        "    print([run_in_short_turns(make(task), task) for make in SEARCHES.values()])"
    )
    command = [sys.executable, "-W", "ignore", "-c", script]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    compiled, interpreted = (
        subprocess.check_output(command, env={**environment, "NUMBA_DISABLE_JIT": switch})
        for switch in "01"
    )
    assert compiled == interpreted
