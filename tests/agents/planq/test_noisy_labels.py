"""An atom that flickers neither fails an attempt nor restarts a skill, and the report names it."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import planrl
from tests.agents.planq.worlds import atoms, simple_model

CLOSING_STEPS = 8


class Gripper(gymnasium.Env):
    """An observation is a sensor that reads pure noise, and how far the gripper has closed.

    The action is a force. The gripper closes in eight steps of full force in a row, and opens again
    at any less.
    """

    observation_space = gymnasium.spaces.Box(-9, 9, (2,), np.float64)
    action_space = gymnasium.spaces.Box(0, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.closed = 0.0
        return self.see(), {}

    def step(self, action):
        self.closed = self.closed + 1 / CLOSING_STEPS if action[0] >= 1 else 0.0
        return self.see(), -1.0, self.closed >= 1, False, {}

    def see(self):
        return np.array([self.np_random.normal(), self.closed])


class Ramp:
    """A skill with memory, which reaches full force at its third step."""

    def begin_attempt(self, observation, args):
        self.steps = 0

    def __call__(self, observation, args):
        self.steps += 1
        return np.array([min(1.0, self.steps / 3)])


def squeeze(observation, args):
    return np.ones(1)


def grasping_agent(grasp=squeeze, precondition="(above)", **functions):
    """The arm is always above the part, but the label says so at only 68% of the steps."""
    model = simple_model(
        f"""(:action approach :effect (above))
        (:action grasp :precondition {precondition} :effect (holding))""",
        lambda seen: atoms(above=abs(seen[0]) < 1, holding=seen[1] >= 1),
        goal="(holding)",
        predicates="(above) (holding)",
        skills={"approach": lambda seen, args: np.zeros(1), "grasp": grasp},
        **functions,
    )
    return planrl.PlanQ(TimeLimit(Gripper(), 30), model, seed=0)


def test_act_keeps_to_an_operator_whose_invariant_holds():
    agent = grasping_agent(invariant={"grasp": lambda atoms, args: True}).learn(3000)
    assert planrl.evaluate(agent).terminated.mean() >= 0.95


@pytest.fixture(scope="module")
def agent_with_no_invariant():
    return grasping_agent().learn(3000)


def test_a_precondition_that_flickers_does_not_end_the_attempt(agent_with_no_invariant):
    assert planrl.evaluate(agent_with_no_invariant).terminated.mean() >= 0.9


def test_the_report_names_the_atom_that_flickers(agent_with_no_invariant):
    lines = str(agent_with_no_invariant.report()).splitlines()
    about_flicker = " ".join(line for line in lines if "flicker" in line)
    assert "above" in about_flicker
    assert "holding" not in about_flicker


def test_an_atom_that_a_skill_does_not_need_does_not_restart_it():
    agent = grasping_agent(Ramp(), precondition="(and)").learn(1000)
    # Two steps raise the force, and eight close the gripper.
    assert planrl.evaluate(agent, episodes=50).lengths.tolist() == [10] * 50


class Road(gymnasium.Env):
    """An observation is (place, clock). The light is red at 5 and 6, and action 1 drives."""

    observation_space = gymnasium.spaces.MultiDiscrete([13, 7])
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, is_fatal):
        self.is_fatal = is_fatal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.clock = 0
        return (0, 0), {}

    def step(self, action):
        runs_light = bool(action and self.clock >= 5)
        crashes = runs_light and self.is_fatal
        self.place, self.clock = self.place + int(action and not crashes), (self.clock + 1) % 7
        reward = -21.0 if runs_light and not crashes else -1.0
        return (self.place, self.clock), reward, crashes or self.place == 12, False, {}


@pytest.mark.parametrize("is_fatal", [False, True])
@pytest.mark.parametrize(
    "functions",
    [
        {"skills": {"wait": lambda seen, args: 0, "drive": lambda seen, args: 1}},
        {
            "abstraction": {
                "wait": lambda seen, args: seen[1:],
                "drive": lambda seen, args: seen[:1],
            }
        },
    ],
    ids=["controllers", "tables"],
)
def test_a_short_loss_is_obeyed_if_going_on_does_harm(functions, is_fatal):
    model = simple_model(
        "(:action wait :effect (green)) (:action drive :precondition (green) :effect (there))",
        lambda seen: atoms(green=seen[1] < 5, there=seen[0] == 12),
        goal="(there)",
        predicates="(green) (there)",
        **functions,
    )
    agent = planrl.PlanQ(TimeLimit(Road(is_fatal), 60), model, seed=0).learn(3000)
    # There are 12 steps of driving, and two waits of two steps.
    assert planrl.evaluate(agent, episodes=1).mean_return == -16
    assert not agent.report().flickering


def test_an_error_of_the_environment_comes_through_even_in_a_trial():
    agent = grasping_agent()
    step, failures = agent.env.unwrapped.see, []

    def see():
        if agent.engine.loop.executor.flicker.is_trial and not failures:
            failures.append(ConnectionError())
            raise failures[0]
        return step()

    agent.env.unwrapped.see = see
    with pytest.raises(ConnectionError):
        agent.learn(1000)
    assert list(agent.learn(1000).report().flickering) == ["above"]
