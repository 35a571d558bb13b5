"""`reset`, streams, and `predict` as Stable-Baselines3 calls it."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import planrl
from planrl import Subtask
from planrl.agents.bandit import BanditAgent
from planrl.agents.base import Agent
from planrl.agents.streams import Stream
from planrl.domains.bandit import Bandits
from tests.agents.flat_and_hsmq_tasks import crossing, grid
from tests.agents.helpers import LEARNERS, Quiz
from tests.agents.planq.worlds import Corridor

LEFT, RIGHT = 0, 1


class CountingStream(Stream):
    def __init__(self):
        self.seen, self.resets = [], 0

    def reset(self):
        self.seen, self.resets = [], self.resets + 1

    def act(self, observation, mask=None):
        self.seen.append(observation)
        return len(self.seen) - 1


class Counter(Agent):
    """Its action is the number of observations that came before in the episode."""

    act = advance = knowledge = play = None

    def __init__(self, space=None):
        env = gymnasium.Env()
        env.observation_space = spaces.Discrete(9) if space is None else space
        env.action_space = spaces.Discrete(99)
        super().__init__(env, 0, 0, flatten=False)

    def new_stream(self):
        return CountingStream()


def test_each_environment_has_an_episode_of_its_own():
    agent, state, actions = Counter(), None, []
    for starts in [1, 1, 1], [0, 0, 0], [0, 1, 0], None, True:
        batch, state = agent.predict(np.zeros(3, int), state, starts)
        actions.append(batch.tolist())
    assert actions == [[0, 0, 0], [1, 1, 1], [2, 0, 2], [3, 1, 3], [0, 0, 0]]


def test_a_loop_that_drops_the_state_goes_on_until_it_is_reset():
    agent = Counter()
    assert [agent.predict(5)[0] for _ in range(3)] == [0, 1, 2]
    assert agent.predict([5, 5])[0].tolist() == [0, 0]
    assert agent.predict([5, 5], episode_start=[True, False])[0].tolist() == [0, 1]
    assert agent.predict(5)[0] == 3
    with ThreadPoolExecutor(1) as other:
        assert other.submit(agent.predict, 5).result()[0] == 0
    agent.reset()
    assert (agent.predict(5)[0], agent.predict([5, 5])[0].tolist()) == (0, [0, 0])


def test_a_reset_before_the_first_call_tells_the_stream():
    untold, told = Counter(), Counter()
    told.reset()
    assert [agent.predict(5)[1].streams[0].resets for agent in (untold, told)] == [0, 1]


def test_a_state_that_was_passed_back_is_the_callers_alone():
    agent = Counter()
    state = agent.predict(5, agent.predict(5)[1])[1]
    assert agent.predict(5)[0] == 0
    assert agent.predict(5, state)[0] == 2


@pytest.mark.parametrize("is_told", [True, False])
def test_two_loops_that_take_turns_share_no_stream(is_told):
    agent, states = Counter(), {1: None, 2: None}
    for step in range(4):
        for loop, state in states.items():
            states[loop] = agent.predict(loop, state, is_told and not step)[1]
    first, second = (state.streams[0].seen for state in states.values())
    assert first[-3:] + second[-3:] == [1, 1, 1, 2, 2, 2]
    assert not is_told or (first, second) == ([1] * 4, [2] * 4)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=-2),
        spaces.Box(0, 1, ()),
        spaces.Box(0, 1, (1,)),
        spaces.Box(0, 9, (2, 2), int),
        spaces.MultiDiscrete([3, 4]),
        spaces.MultiBinary(2),
        spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4)]),
        spaces.Tuple([spaces.Tuple([spaces.Discrete(3)]), spaces.Dict(a=spaces.MultiBinary(2))]),
        spaces.Dict(mission=spaces.Text(9), place=spaces.Box(0, 1, (2,))),
    ],
    ids=str,
)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_batch_is_split_into_the_observations_that_made_it(space, count):
    space.seed(0)
    singles, agent = [space.sample() for _ in range(count)], Counter(space)
    envs = SyncVectorEnv([lambda each=each: Quiz(space, [each]) for each in singles])
    for batch in envs.reset()[0], singles:
        actions, state = agent.predict(batch, episode_start=True)
        assert (actions.shape, actions.dtype) == ((count,), np.int64)
        np.testing.assert_equal([stream.seen[0] for stream in state.streams], singles)
    action, state = agent.predict(singles[0], episode_start=np.array([True]))
    assert action.shape == ()
    assert state.streams[0].seen[0] is singles[0]


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (gymnasium.Space(), [1, 2]),
        (spaces.Text(5), "ab"),
        (spaces.Discrete(9), (1, 2)),
        (spaces.Box(0, 1, (2, 2)), np.zeros((5, 5))),
    ],
)
def test_an_observation_that_its_space_does_not_describe_is_a_single_one(space, observation):
    assert Counter(space).predict(observation)[1].streams[0].seen[0] is observation


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(2),
        spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]),
        spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3, start=1)),
    ],
    ids=str,
)
def test_actions_with_parts_fit_the_vector_environment(space):
    env, action = Corridor(3), space.sample()
    env.action_space = space
    for agent in planrl.QLearning(env), planrl.HSMQ(env, Subtask("root", [action])):
        assert agent.predict(0)[0] in space
        assert agent.predict(np.arange(3))[0] in gymnasium.vector.utils.batch_space(space, 3)
    np.testing.assert_equal(agent.predict(0)[0], action)


def test_arguments_that_do_not_fit_are_named():
    agent = Counter()
    state = agent.predict([1, 2])[1]
    for arguments, message in [
        (([1, 2, 3], state), "state is for 2 environments, found 3"),
        (([1, 2], Counter().predict([1, 2])[1]), "what this agent's predict returned"),
        (([1, 2], True), "what this agent's predict returned"),
        (([1, 2], None, [True]), "for each of the 2 observations"),
        (([1, 2], None, ["yes", "no"]), "episode_start must be True or False"),
    ]:
        with pytest.raises(planrl.InputError, match=message):
            agent.predict(*arguments)
    with pytest.raises(planrl.InputError, match="differ in length"):
        Counter(spaces.Tuple([spaces.Discrete(2)] * 2)).predict((np.zeros(2), np.zeros(3)))


AGENTS = {
    "QLearning": lambda: planrl.QLearning(grid(), seed=0),
    "Sarsa": lambda: planrl.Sarsa(grid(), seed=0, gamma=0.9),
    "HSMQ": lambda: planrl.HSMQ(grid(), crossing(), seed=0),
    "PlanQ": lambda: planrl.PlanQ(grid(), crossing(), seed=0),
}


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_every_agent_crosses_the_lake_in_a_vector_environment(name, mode):
    agent, envs = AGENTS[name]().learn(20_000), SyncVectorEnv([grid] * 3, autoreset_mode=mode)
    observations, state, returns = envs.reset(seed=0)[0], None, np.zeros(3)
    starts, ended = np.ones(3, bool), np.zeros(3, bool)
    for _ in range(42):
        actions, state = agent.predict(observations, state, starts, False)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        starts = terminated | truncated if mode is AutoresetMode.SAME_STEP else ended
        returns, ended = returns + rewards, terminated | truncated
    # The shortest way has six steps, and a reset in the next step is a seventh.
    assert returns.tolist() == [7 if mode is AutoresetMode.SAME_STEP else 6] * 3


@pytest.mark.parametrize("name", AGENTS)
def test_masks_are_heeded(name):
    agent, masks = AGENTS[name](), np.eye(4)
    assert agent.predict(np.zeros((4, 2), int), action_masks=masks)[0].tolist() == [0, 1, 2, 3]
    assert agent.predict(np.zeros(2, int), action_masks=masks[2])[0] == 2


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_flat_agent_has_no_state_and_its_action_suits_a_table(learner):
    env = gymnasium.make("Taxi-v4")
    agent = learner(env, seed=0)
    agent.reset()
    action, state = agent.predict(observation := env.reset(seed=0)[0])
    assert (action, state) == (agent.new_stream().act(observation), None)
    env.step(action)


def test_a_bandit_agent_predicts_its_best_arms():
    agent = BanditAgent(Bandits(arms=3, count=4), seed=0).learn(500)
    best = [agent.values(bandit).argmax() for bandit in range(4)]
    assert agent.predict(np.arange(4))[0].tolist() == best


@pytest.fixture
def shuttle():
    """Go right to cell 2, and then left for ever. Episodes begin at cell 1."""
    out = Subtask("out", [RIGHT], terminated=lambda cell: cell >= 2)
    back = Subtask("back", [LEFT])
    root = Subtask("root", [out, back], reward=lambda cell: cell)
    return planrl.HSMQ(Corridor(5, start=1, limit=6), root, seed=0).learn(600)


def test_hsmq_guesses_resets_until_it_is_told_of_one(shuttle):
    assert [shuttle.act(cell) for cell in (1, 2, 1)] == [RIGHT, LEFT, RIGHT]
    shuttle.reset()
    assert [shuttle.act(cell) for cell in (1, 2, 1, 0)] == [RIGHT, LEFT, LEFT, LEFT]
    shuttle.reset()
    assert shuttle.act(1) == RIGHT


def test_hsmq_keeps_the_subtasks_of_each_environment_apart(shuttle):
    actions, state = shuttle.predict([2, 2, 1], None, True)
    assert actions.tolist() == [LEFT, LEFT, RIGHT]
    assert shuttle.act(1) == RIGHT
    assert shuttle.predict([1, 1, 1], state, [0, 1, 0])[0].tolist() == [LEFT, RIGHT, RIGHT]
