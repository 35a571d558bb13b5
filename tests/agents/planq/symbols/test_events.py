import itertools

import pytest

from planrl.agents.planq.symbols.events import (
    DEATH,
    NOTHING,
    SUCCESS,
    Kind,
    conditions,
    is_success,
    is_unexplained,
)
from planrl.agents.symbolic.renumbering import ABSENT
from planrl.planning import Text
from tests.agents.planq.ground_tasks import (
    RANDOM_PROBLEMS,
    GroundTask,
    first_states,
    random_task,
    towns,
)

LAMP = """(:action light :precondition (not (lit)) :effect (lit))
    (:action wash :precondition (muddy) :effect (not (muddy)))"""


@pytest.fixture(scope="module")
def task():
    return towns("sa ab bg", "(lit) (muddy)", LAMP)


def kinds(event):
    return [change.kind for change in event]


@pytest.mark.parametrize("kind", RANDOM_PROBLEMS)
def test_replaying_an_explanation_gives_the_state_that_it_explained(kind):
    seen = set()
    for seed in range(8):
        problem, task = random_task(kind, seed)
        states, symbols = [task.read(facts) for facts in first_states(problem, 8)], task.symbols
        for before, after in itertools.product(states, states):
            for own in [ABSENT, *task.graph.successors(before)][:3]:
                event = symbols.explain(before, after, own)
                assert symbols.replay(before, event, own) == after
                seen.update(kinds(event))
    assert seen >= {Kind.OWN, Kind.OPERATOR, Kind.FOLLOWER, Kind.DELETE}
    assert (Kind.INCREASE in seen) == (kind == "numeric")


@pytest.mark.parametrize(
    ("after", "own", "expected"),
    [
        (["at s"], None, []),
        (["at a"], "walk s a", [Kind.OWN]),
        (["at a"], None, [Kind.OPERATOR]),
        (["at a", "lit"], "walk s a", [Kind.OWN, Kind.FOLLOWER]),
        (["at a", "lit"], None, [Kind.OPERATOR, Kind.FOLLOWER]),
        (["at a", "muddy"], "walk s a", [Kind.OWN, Kind.ADD]),
        (["at g"], None, [Kind.ADD, Kind.DELETE]),
    ],
)
def test_operators_explain_as_much_of_a_step_as_they_can(task, after, own, expected):
    operator = task.operator(own) if own else ABSENT
    event = task.symbols.explain(task.start, task.state(*after), operator)
    assert kinds(event) == expected
    assert is_success(event) == (own is not None)
    assert is_unexplained(event) == (after == ["at g"])


def test_an_event_carries_over_to_another_state(task):
    symbols, light = task.symbols, task.operator("light")
    moved = symbols.explain(task.start, task.state("at a"))
    assert symbols.replay(task.state("at b"), moved, light) == task.state("at g")
    muddied = symbols.explain(task.start, task.state("at a", "muddy"), task.operator("walk s a"))
    after = symbols.replay(task.state("at b", "lit"), muddied, task.operator("walk b g"))
    assert after == task.state("at g", "lit", "muddy")


def test_an_unexplained_move_from_elsewhere_leaves_the_agent_in_one_place(task):
    fell = task.symbols.explain(task.state("at g"), task.state("at s"))
    after = task.symbols.replay(task.state("at b", "lit"), fell, task.operator("walk b g"))
    assert after == task.state("at s", "lit")


def test_a_loss_takes_a_stock_below_zero_only_if_it_has_been_seen_to():
    domain = "(define (domain d) (:functions (water)) (:action fill :effect (increase (water) 3)))"
    problem = "(define (problem p) (:domain d) (:init (= (water) 0)) (:goal (>= (water) 9)))"
    task = GroundTask(Text("d", domain), Text("p", problem), {("=", ("water",), 0)})
    tank = {units: task.read({("=", ("water",), units)}) for units in range(-2, 5)}
    spill, fill = task.symbols.explain(tank[4], tank[3]), task.operator("fill")
    assert task.symbols.replay(tank[1], spill, fill) == tank[0]
    assert task.symbols.replay(tank[0], spill, fill) == tank[0]
    overdraft = task.symbols.explain(tank[-1], tank[-2])
    assert task.symbols.replay(tank[0], overdraft, fill) == tank[-1]


def test_an_event_leads_nowhere_new_where_its_condition_is_absent(task):
    symbols, end = task.symbols, task.state("at g")
    moved = symbols.explain(task.start, task.state("at a"))
    [condition] = conditions(moved)
    assert condition in symbols.context(task.state("at b"))
    assert condition not in symbols.context(end)
    assert symbols.replay(end, moved, task.operator("light")) == end


def test_the_plain_events(task):
    replay, walk = task.symbols.replay, task.operator("walk s a")
    assert replay(task.start, NOTHING, walk) == task.start
    assert replay(task.start, SUCCESS, walk) == task.state("at a")
    assert replay(task.start, DEATH, walk) is None
    assert conditions(NOTHING) == conditions(SUCCESS) == conditions(DEATH) == []


def test_places_with_the_same_ways_out_share_a_context(task):
    context = task.symbols.context
    assert context(task.state("at s")) == context(task.state("at b"))
    assert context(task.state("at s")) != context(task.state("at s", "lit"))
