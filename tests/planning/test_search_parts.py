import heapq
import os
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from planrl.planning import Budget, ground, read
from planrl.planning.search import queue, registry
from planrl.planning.search.core import Search
from planrl.planning.search.meter import Meter
from planrl.planning.search.shortening import shorten
from tests.planning.helpers import blocks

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


def test_kernels_give_the_same_plans_when_interpreted():
    # NumPy checks every index, which compiled code does not.
    script = (
        "import planrl; from tests.planning.helpers import blocks\n"
        "for name in 'greedy', 'astar', 'graphplan': print(planrl.plan(*blocks(4), planner=name))"
    )
    command = [sys.executable, "-W", "ignore", "-c", script]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    compiled, interpreted = (
        subprocess.check_output(command, env={**environment, "NUMBA_DISABLE_JIT": switch})
        for switch in "01"
    )
    assert compiled == interpreted
