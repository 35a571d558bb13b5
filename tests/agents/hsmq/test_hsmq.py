import gymnasium
import pytest

import planrl
from planrl import Subtask
from tests.agents.planq.worlds import Corridor, example

taxi = example("taxi")
STAND_CELLS = [(0, 0), (0, 4), (4, 0), (4, 3)]
PICK_UP, DROP_OFF = 4, 5


def values(env, root, steps=2000):
    agent = planrl.HSMQ(env, root, seed=0, alpha=1.0, gamma=0.5).learn(steps, total=10**9)
    (table,) = agent.knowledge()
    return sorted(table.weights[: len(table)].tolist())


def test_a_parent_discounts_by_its_childs_length_and_a_child_stops_at_its_end():
    half = Subtask(
        "half", [1], terminated=lambda cell: cell >= 2, reward=lambda cell: 8 * (cell == 2)
    )
    rest = Subtask("rest", [1], terminated=lambda cell: cell < 2)
    # rest: 1 and 0.5. half: 8 and 4, with nothing from beyond its end.
    # The root: 0.5 for rest, and 0.5^2 * 0.5 for half, whose local reward is not the root's.
    assert values(Corridor(4), Subtask("root", [half, rest])) == [0.125, 0.5, 0.5, 1, 4, 8]


def test_a_subtask_that_is_cut_off_still_bootstraps():
    stride = Subtask("stride", [1], max_steps=1)
    assert values(Corridor(2), Subtask("root", [stride])) == [0.5, 0.5, 1, 1]


def test_any_depth_works():
    node = Subtask("level 0", [0, 1])
    for level in range(1, 30):
        node = Subtask(f"level {level}", [node], max_steps=5)
    agent = planrl.HSMQ(Corridor(4), node, seed=0).learn(1000)
    assert planrl.evaluate(agent, episodes=2).lengths.tolist() == [4, 4]


def test_dietterichs_taxi_hierarchy_learns():
    def cell(observation):
        return tuple(taxi.decode(observation))[:2]

    def passenger(observation):
        return tuple(taxi.decode(observation))[2]

    def at_stand(observation):
        return (
            STAND_CELLS.index(cell(observation))
            if cell(observation) in STAND_CELLS
            else cell(observation)
        )

    drives = [
        Subtask(
            f"to {stand}",
            range(4),
            abstraction=cell,
            terminated=lambda o, stand=stand: cell(o) == stand,
        )
        for stand in STAND_CELLS
    ]
    get = Subtask(
        "get",
        [*drives, PICK_UP],
        terminated=lambda o: passenger(o) == 4,
        abstraction=lambda o: (at_stand(o), passenger(o)),
    )
    put = Subtask(
        "put",
        [*drives, DROP_OFF],
        terminated=lambda o: passenger(o) != 4,
        abstraction=lambda o: (at_stand(o), o % 4),
    )
    root = Subtask("root", [get, put], abstraction=lambda o: ())
    agent = planrl.HSMQ(gymnasium.make("Taxi-v4"), root, seed=0, gamma=0.99, epsilon=0.3, alpha=0.3)
    assert planrl.evaluate(agent.learn(60_000)).mean_return > 6


def test_pddl_operators_serve_as_subtasks():
    agent = planrl.HSMQ(gymnasium.make("Taxi-v4"), taxi.model, seed=0).learn(100_000)
    assert planrl.evaluate(agent).mean_return > 6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Subtask("root", []), "root has no children"),
        (lambda: Subtask("root", [0, 2]), "an action from 0 to 1, found 2"),
        (
            lambda: Subtask("root", [Subtask("a", [0]), Subtask("a", [1])]),
            "two subtasks are called a",
        ),
        (lambda: Subtask("root", [0], abstraction=lambda cell: 0.5), "root needs an abstraction"),
        (lambda: Subtask("root", [0], reward=lambda cell: float("nan")), "reward of subtask root"),
        (lambda: Subtask(3, [0]), "name must be a string"),
        (lambda: Subtask("root", 2), "children of subtask root must be in a list"),
        (lambda: Subtask("root", [0], terminated=True), "terminated of subtask root must be a f"),
        (lambda: Subtask("root", [0], max_steps=None), "max_steps of subtask root"),
        (lambda: "domain.pddl", "expected a planrl.SymbolicModel"),
    ],
)
def test_a_fault_in_the_hierarchy_is_named(make, message):
    with pytest.raises(planrl.InputError, match=message):
        planrl.HSMQ(Corridor(3), make()).learn(5)


def test_act_needs_no_call_between_episodes():
    env = gymnasium.make("CliffWalking-v1")
    up = Subtask("up", [0], terminated=lambda cell: cell < 36)
    along = Subtask("along", [1], terminated=lambda cell: cell % 12 == 11 or cell >= 36)
    # Still running when the goal ends the episode, and stuck at the next start if it ran on.
    down = Subtask("down", [2], max_steps=50)
    agent = planrl.HSMQ(
        env, Subtask("root", [up, along, down]), seed=0, alpha=0.5, epsilon=0.2
    ).learn(5000)
    for _ in range(3):
        cell, _ = env.reset()
        for _ in range(13):
            cell, _, terminated, _, _ = env.step(agent.act(cell))
        assert terminated
