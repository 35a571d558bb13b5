import copy
import json
import os
import pickle
import random
import signal
import time
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.agents.archive import Arrays, read_archive, write_archive
from planrl.agents.knowledge import Estimates, Tallies
from planrl.agents.saved_tables import load_table, table_arrays
from planrl.agents.saving import restore, snapshot
from planrl.agents.tasks import TASKS
from tests.agents.helpers import COMPILED, LEARNERS, lake, weights

FIXTURES = Path(__file__).with_name("fixtures")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes and limits")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.planrl"


@pytest.mark.parametrize("name", COMPILED)
def test_a_resumed_run_equals_an_unbroken_one(name, path):
    unbroken, saved = COMPILED[name](3).learn(6000), COMPILED[name](3).learn(2345, total=6000)
    saved.save(path)
    resumed = planrl.load(path, COMPILED[name](0).env)
    assert resumed.steps == 2345
    unbroken.save(path)
    expected = path.read_bytes()
    for agent in saved, resumed:
        agent.learn(6000 - 2345).save(path)
        assert path.read_bytes() == expected
        assert np.array_equal(weights(agent), weights(COMPILED[name](3).learn(6000)))


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_agent_moves_between_a_table_and_its_python_original(learner, path):
    agent = learner(lake(), seed=2**70).learn(5000)
    agent.save(path)
    loaded = planrl.load(path, gymnasium.make("FrozenLake-v1"))
    assert [loaded.act(state) for state in range(16)] == [agent.act(state) for state in range(16)]
    loaded.learn(50).save(path)
    assert planrl.load(path, lake()).learn(50).steps == 5100


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_learns_on_as_the_original_does(name, clone):
    agent = COMPILED[name](0).learn(500, total=1000)
    twin = clone(agent).learn(500)
    assert agent.steps == 500
    assert np.array_equal(weights(twin), weights(agent.learn(500)))


def test_format_1_files_still_open():
    cliff = planrl.load(FIXTURES / "q-learning-1.planrl", gymnasium.make("CliffWalking-v1"))
    assert (cliff.steps, planrl.evaluate(cliff, episodes=1).mean_return) == (20_000, -13)
    pole = planrl.load(FIXTURES / "sarsa-1.planrl", gymnasium.make("CartPole-v1"))
    assert pole.steps == 60_000
    assert planrl.evaluate(pole, episodes=10).mean_return > 250  # at random, about 22
    points = 0.15 * np.sin(np.arange(240) ** 2).reshape(60, 4)
    when_saved = "000101010000011010011111101011000001000100000011001000001101"
    assert "".join(str(pole.act(point)) for point in points) == when_saved
    assert pole.learn(10).steps == 60_010


def test_format_1_plays_untried_actions_until_it_learns_more(path):
    cliff = gymnasium.make("CliffWalking-v1")
    planrl.load(FIXTURES / "q-learning-untried-1.planrl", cliff).save(path)
    agent = planrl.load(path, cliff)
    when_saved = "311201011001001210312130103301301020320220220001"
    assert "".join(str(agent.act(state)) for state in range(48)) == when_saved
    tried = agent.learn(1).knowledge()[0].visits.reshape(48, 4) > 0
    assert all(row[agent.act(state)] for state, row in enumerate(tried) if row.any())


def test_format_1_keeps_its_settings_in_an_agent_made_with_the_defaults():
    env, file = gymnasium.make("CartPole-v1"), FIXTURES / "sarsa-1.planrl"
    header, arrays = read_archive(file, "agent")
    agent = planrl.Sarsa(env, header["seed"])
    restore(agent, header, arrays)
    assert agent.settings() == planrl.load(file, env).settings()
    assert planrl.evaluate(agent, episodes=10).mean_return > 250


def test_keyed_tables_come_back_in_their_slots():
    estimates, tallies = Estimates(initial_weight=1), Tallies(2)
    slots = estimates.slots_of(np.arange(3000, 0, -1) * 2**40 + np.arange(3000))
    estimates.weights[slots] = slots
    tallies.add_others(np.array([[5, 1], [2, 2]]), np.array([[3.0], [4.0]]))
    tallies.own[1] = 9
    for table, new in (estimates, Estimates(initial_weight=1)), (tallies, Tallies(2)):
        load_table(new, Arrays(table_arrays(table), "memory"))
        np.testing.assert_equal(table_arrays(new), table_arrays(table))
    assert (new.own[1], new.others[0], new.arrivals.length) == (9, 3, 2)


def test_a_file_for_another_task_is_named(path):
    planrl.Sarsa(lake(), seed=0).save(path)
    for env, message in [
        (gymnasium.make("Taxi-v4"), "expected environment FrozenLake, found Taxi"),
        (gymnasium.make("FrozenLake-v1", map_name="8x8"), r"\{0..15\}, found \{0..63\}"),
        (gymnasium.make("CartPole-v1"), r"\(FrozenLake\)"),
    ]:
        with pytest.raises(planrl.InputError, match=f"saved for another task.*{message}"):
            planrl.load(path, env)


def test_damage_anywhere_is_named_or_harmless(path):
    agent = COMPILED["q"](0).learn(500)
    agent.save(path)
    whole, rng, named = path.read_bytes(), random.Random(0), 0
    for place in rng.sample(range(len(whole)), 300):
        flipped = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        for contents in flipped, whole[:place]:
            path.write_bytes(contents)
            try:
                loaded = planrl.load(path, agent.env)
            except planrl.InputError as error:
                named += f"{path} is damaged" in str(error)
            else:
                np.testing.assert_equal(snapshot(loaded), snapshot(agent))
    assert named > 450


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("resume/tiles", [10**9]),
        ("resume/action", -1),
        ("memory/fade", 0.0),
        ("memory/traced", [3600]),
        ("simulator/state", [1e9, 0.0]),
        ("simulator/steps", -1),
        ("table0/keys", [-1]),
        ("table0/weights", [np.nan]),
        ("table0/changes", [0, 0]),
        ("rng", "text"),
    ],
)
def test_values_that_a_kernel_would_trip_on_are_refused(path, name, value):
    agent = TASKS["grid-low"].agent(0).learn(1)
    header, arrays = snapshot(agent)
    write_archive(path, "agent", header, {**arrays, name: np.array(value)})
    with pytest.raises(planrl.InputError, match="is damaged"):
        planrl.load(path, agent.env)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format": 4}, "upgrade planrl"),
        ({"kind": "checkpoint"}, "found a saved checkpoint"),
        ({"agent": "os.system"}, "a kind of agent that this release lacks"),
        ({"settings": None}, "is damaged"),
        ({"settings": {"features": {"colour": 1}}}, "colour"),
    ],
)
def test_a_strange_header_is_refused(path, header, message):
    own, arrays = snapshot(planrl.Sarsa(lake()))
    write_archive(path, "agent", own | header, arrays)
    with pytest.raises(planrl.InputError, match=message):
        planrl.load(path, lake())


def test_pickles_and_missing_files_are_refused(path):
    with pytest.raises(planrl.InputError, match="cannot read"):
        planrl.load(path, lake())
    planrl.QLearning(lake()).save(path)
    with zipfile.ZipFile(path, "a") as archive:
        assert json.loads(archive.read("planrl.json"))["format"] == 3
        with archive.open("extra.npy", "w") as member:
            np.save(member, np.array([{}]), allow_pickle=True)
    with pytest.raises(planrl.InputError, match="is damaged"):
        planrl.load(path, lake())


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_while_saving_leaves_a_whole_file(path):
    agent = TASKS["acrobot"].agent(0).learn(20_000)
    agent.save(path)
    for attempt in range(12):
        if not (child := os.fork()):
            try:
                while True:
                    agent.save(path)
            finally:
                os._exit(1)
        time.sleep(0.01 + 0.003 * attempt)
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        assert planrl.load(path, agent.env).steps == 20_000


@posix
def test_a_full_disk_keeps_the_earlier_file(path):
    import resource

    agent = TASKS["acrobot"].agent(0)
    agent.save(path)
    agent.learn(5000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(planrl.InputError, match=f"cannot write {path}"):
            agent.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(path.parent.iterdir()) == [path]
    assert planrl.load(path, agent.env).steps == 0


@posix
def test_a_read_only_folder_is_named(path):
    agent, user = planrl.QLearning(lake()), os.geteuid()
    path.parent.chmod(0o555)
    os.seteuid(user or 65534)  # root may write anywhere
    try:
        with pytest.raises(planrl.InputError, match=r"cannot write .*: Permission denied"):
            agent.save(path)
    finally:
        os.seteuid(user)
        path.parent.chmod(0o755)


def test_a_folder_is_made_but_never_replaced(tmp_path):
    planrl.QLearning(lake()).save(tmp_path / "new" / "agent")
    with pytest.raises(planrl.InputError, match="is not a file"):
        planrl.QLearning(lake()).save(tmp_path / "new")
