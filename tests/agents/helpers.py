import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

import planrl
from benchmarks.learner_tasks import battery, inventory
from planrl.agents.tasks import TASKS

LEARNERS = [planrl.QLearning, planrl.Sarsa]
INVENTORY, BATTERY = inventory(), battery()
COMPILED = {
    "grid-low": lambda seed, rank=0: TASKS["grid-low"].agent(seed, rank),
    "pole": lambda seed, rank=0: TASKS["pole"].agent(seed, rank),
    "q": lambda seed, rank=0: planrl.QLearning(lake(), seed, rank=rank, initial_weight=0.5),
    "default q": lambda seed, rank=0: planrl.QLearning(INVENTORY, seed, rank=rank),
    "default sarsa": lambda seed, rank=0: planrl.Sarsa(BATTERY, seed, rank=rank),
}


def lake():
    return planrl.compile_table(gymnasium.make("FrozenLake-v1"))


def weights(agent):
    return agent.knowledge()[0].weights.copy()


class Quiz(gymnasium.Env):
    """Shows one of some observations, and pays 1 for the action of the same position."""

    def __init__(self, space, observations, first_action=0):
        self.observation_space, self.observations = space, observations
        self.action_space = Discrete(len(observations), start=first_action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers(len(self.observations))
        return self.observations[self.shown], {}

    def step(self, action):
        assert action in self.action_space
        reward = action - self.action_space.start == self.shown
        return self.observations[self.shown], reward, True, False, {}


class Conveyor(gymnasium.Env):
    """Moves 0, 1, ... 9 whatever is done, paying 1 a step. Its state changes only in place."""

    observation_space, action_space = Discrete(10), Discrete(1)

    def __init__(self, terminates=True, truncates=False):
        self.ends = terminates, truncates
        self.position, self.seeds, self.fault = np.zeros(1, int), [], None

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        self.position[0] = 0
        return 0, {}

    def step(self, action):
        self.position += 1
        if self.fault and self.position == 5:
            raise self.fault
        last = self.position[0] == 9
        return self.position[0], 1.0, last and self.ends[0], last and self.ends[1], {}
