"""`act` on attempts that take unusually long, and in episodes that go on after the goal holds."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import planrl
from tests.agents.planq.worlds import Story, atoms, named_skills, simple_model


class Timer:
    def begin_attempt(self, state, args):
        self.steps = 0

    def __call__(self, state, args):
        self.steps += 1
        return "open" if self.steps == state["minutes"] else "wait"


def test_a_controller_is_not_restarted_for_taking_longer_than_it_used_to():
    def oven(minutes):
        def rules(state, action, rng):
            state["done"] = action == "open"

        return Story({"minutes": minutes, "done": False}, rules, limit=500)

    def label(state):
        return atoms(done=state["done"])

    model = simple_model("(:action bake :effect (done))", label, skills={"bake": Timer()})
    agent = planrl.PlanQ(oven(5), model, seed=0).learn(300)
    assert planrl.evaluate(agent, oven(120), episodes=1).lengths == [120]


def test_the_best_way_is_taken_again_each_time_that_the_world_undoes_the_goal():
    def rules(state, action, rng):
        if state["done"]:
            state.update(done=False, water=False, drawn=0)
        elif action == "pour":
            state["done"] = True
        else:
            state["drawn"] += 1
            state["water"] = state["drawn"] >= {"tap": 1, "well": 6}.get(action, 9)

    model = simple_model(
        """(:action tap :effect (water)) (:action well :effect (water))
        (:action pour :precondition (water) :effect (done))""",
        lambda state: atoms(water=state["water"], done=state["done"]),
        predicates="(water) (done)",
        skills=named_skills("tap", "well", "pour"),
    )
    env = Story({"water": False, "done": False, "drawn": 0}, rules, lambda state: False, 60)
    planrl.evaluate(planrl.PlanQ(env, model, seed=0).learn(1000), env, episodes=1)
    assert env.actions == ["tap", "pour", "pour"] * 20


class Switch(gymnasium.Env):
    """Action 1 toggles a lamp, and each step that leaves it lit pays 1."""

    observation_space = gymnasium.spaces.MultiDiscrete([2])
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lit = 0
        return np.array([0]), {}

    def step(self, action):
        self.lit ^= int(action)
        return np.array([self.lit]), float(self.lit), False, False, {}


@pytest.fixture(scope="module")
def lighter():
    model = simple_model("(:action light :effect (done))", lambda seen: atoms(done=seen[0]))
    return planrl.PlanQ(TimeLimit(Switch(), 50), model, seed=0).learn(300)


def test_an_action_that_has_lost_the_goal_is_not_repeated_at_the_goal(lighter):
    assert planrl.evaluate(lighter, episodes=2).mean_return == 49


def test_an_episode_that_begins_with_an_observation_of_another_shape_is_refused(lighter):
    lighter.reset()
    with pytest.raises(planrl.InputError, match=r"shape \(1,\), but got \(2,\)"):
        lighter.act(np.array([0, 0]))
