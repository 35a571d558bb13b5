"""A replanner that limits its work still finds hard plans, and knows when it has no proof."""

import pytest

from planrl.planning import ground, read
from planrl.planning.grounding.pruning import is_out_of_range
from planrl.planning.numeric import Numbers
from planrl.planning.replanning import Replanner, State
from tests.planning.helpers import steps_of, tiny
from tests.planning.random_tasks import DerivedNumeric, Numeric


@pytest.fixture
def little_work(monkeypatch):
    monkeypatch.setattr("planrl.planning.replanning._MOST_WORK", 2**15)


def replan(files, thorough):
    """Return a replanner, and a function that gives its steps from the initial state."""
    task = ground(read(*files), from_any_state=True)
    task.extension.start = Numbers(task.extension).initial
    replanner = Replanner(task, "auto", task.strips.costs, limited=True, thorough=thorough)
    start = State(task.initial, task.extension.start.copy())

    def steps():
        plan = replanner.solve(start, task.goal)
        return None if plan is None else steps_of(task, plan)

    return replanner, steps


JUGS = tiny(
    """(:functions (litres))
    (:action fill :effect (increase (litres) 10007))
    (:action pour :precondition (>= (litres) 10009) :effect (decrease (litres) 10009))""",
    "(:init (= (litres) 0)) (:goal (= (litres) 1))",
)


def litres(steps):
    return 10007 * steps.count(("fill",)) - 10009 * steps.count(("pour",))


def test_a_plan_beyond_the_short_search_is_found_at_once(little_work):
    replanner, steps = replan(JUGS, thorough=True)
    assert litres(steps()) == 1
    assert not replanner.has_given_up


def test_short_searches_find_it_in_the_end(little_work):
    replanner, steps = replan(JUGS, thorough=False)
    assert steps() is None
    assert replanner.has_given_up
    assert litres(next(filter(None, (steps() for _ in range(200))))) == 1
    assert not replanner.has_given_up


@pytest.mark.parametrize("goal", ["(>= (wood) 5)", "(hut)"])
def test_a_goal_beyond_a_cap_is_proved_to_have_no_plan(goal, little_work):
    files = tiny(
        """(:predicates (hut)) (:functions (wood) (axes))
        (:action chop :precondition (< (wood) 4) :effect (increase (wood) 1))
        (:action carve :precondition (>= (wood) 1)
          :effect (and (decrease (wood) 1) (increase (axes) 1)))
        (:action build :precondition (and (> (wood) 4) (> (axes) 0)) :effect (hut))""",
        f"(:init (= (wood) 0) (= (axes) 0)) (:goal {goal})",
    )
    replanner, steps = replan(files, thorough=False)
    assert steps() is None
    assert not replanner.has_given_up


@pytest.mark.filterwarnings("ignore::planrl.planning.PlanningWarning")
@pytest.mark.parametrize("kind", [Numeric, DerivedNumeric])
def test_no_goal_that_brute_force_reaches_is_out_of_range(kind):
    proofs = 0
    for seed in range(20):
        problem = kind(seed).problem(seed % 2)
        problem = problem._replace(goal=("and", problem.goal[-1]))
        task = ground(read(*problem.texts()), from_any_state=True)
        if is_out_of_range(task, task.initial, task.extension.values, task.goal):
            assert problem.cheapest() is None
            proofs += 1
    assert proofs >= 2
