"""`act` in a plain Gymnasium loop is the policy, though it is told nothing of episodes."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import planrl
from benchmarks.planq_quality import episodes
from benchmarks.planq_worlds import model_of
from tests.agents.planq.worlds import Corridor, Roads, atoms, example, simple_model

HILL = """(:action back-up :effect (safe))
    (:action climb :precondition (safe) :effect (and (done) (not (safe))))"""
CAR = planrl.Tiled(lambda seen, args: seen, planrl.TileCoder([-1.2, -0.07], [0.6, 0.07]))


def swing(seen, args):
    """Gain speed, but turn back short of the top."""
    return 2 * int(seen[1] > 0 and seen[0] < -0.2)


def hill(**functions):
    def label(seen):
        return atoms(safe=seen[0] < -1.1, done=seen[0] >= 0.5)

    return simple_model(HILL, label, invariant={"climb": lambda atoms, args: True}, **functions)


@pytest.mark.parametrize(
    ("functions", "steps"),
    [
        ({"abstraction": {"back-up": CAR, "climb": CAR}}, 40_000),
        # Pushing right does not climb the hill from the start.
        ({"skills": {"back-up": swing, "climb": lambda seen, args: 2}}, 0),
    ],
)
def test_an_operator_under_way_is_not_carried_into_the_next_episode(functions, steps):
    env = gymnasium.make("MountainCar-v0", max_episode_steps=400)
    agent = planrl.PlanQ(env, hill(**functions), seed=0).learn(steps)
    assert episodes(agent, env, 20)[2].mean() >= 0.95


@pytest.mark.parametrize("classic", [False, True])
@pytest.mark.parametrize("limit", [5, 200])
def test_evaluate_and_a_loop_over_act_take_the_same_steps(classic, limit):
    class Logged(Roads):
        def step(self, action):
            log.append(action)
            return super().step(action)

    log, env = [], Logged({"sa": 3, "ag": 3})
    model = env.model(
        label=lambda place: set() if place[2] else {("at", env.towns[place[0]])},
        invariant={"drive": lambda atoms, args: True},
    )
    agent = planrl.PlanQ(env, model, seed=0, classic=classic).learn(4000)
    env.limit, log[:] = limit, []
    assert episodes(agent, env, 3)[1].tolist() == [min(limit, 6)] * 3
    looped, log[:] = log[:], []
    planrl.evaluate(agent, env, episodes=3)
    assert log == looped == looped[: min(limit, 6)] * 3


class Between(Corridor):
    """Either end of the corridor is a way out, and episodes begin anywhere."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start = self.cell = int(self.np_random.integers(1, self.length))
        return self.cell, {}

    def step(self, action):
        cell, *_ = super().step(action)
        return cell, -1.0, cell in (0, self.length), False, {}


def test_each_episode_takes_the_operator_that_is_cheapest_from_its_start():
    model = simple_model(
        "(:action west :effect (and (done) (safe))) (:action east :effect (and (done) (lit)))",
        lambda cell: atoms(done=cell in (0, 11), safe=cell == 0, lit=cell == 11),
        predicates="(done) (safe) (lit)",
    )
    env = Between(11)
    agent = planrl.PlanQ(env, model, seed=0).learn(1500)
    assert (agent.plan(5), agent.plan(6)) == (["(west)"], ["(east)"])
    for seed in range(30):
        assert episodes(agent, env, 1, seed)[1] == min(env.start, 11 - env.start)


def test_acting_can_begin_between_two_places():
    office = example("office")
    agent = planrl.PlanQ(office.OfficeWorld(), office.model, seed=0).learn(4000)
    # On the first errand, in the cell above the kitchen.
    assert agent.plan((3, 7, 0, 0))[0].endswith(" kitchen)")
    assert example("office", "world").MOVES[agent.act((3, 7, 0, 0))] == (0, -1)


def test_plan_follows_a_loop_over_act_and_leaves_it_alone():
    env = gymnasium.make("MountainCar-v0", max_episode_steps=400)
    agent = planrl.PlanQ(env, hill(skills={"back-up": swing, "climb": lambda seen, args: 2}))
    for seed in range(2):
        seen, plans, terminated = env.reset(seed=seed)[0], [], False
        while not terminated:
            plans.append(tuple(agent.plan(seen)))
            seen, _, terminated, truncated, _ = env.step(agent.act(seen))
            assert not truncated
        assert sorted(plans) == plans
        assert set(plans) == {("(back-up)", "(climb)"), ("(climb)",)}


def test_plan_says_when_there_is_none():
    env = Roads({"sa": 1, "sg": 4})
    with pytest.raises(planrl.UnsolvableError, match=r"goal \(at g\) when .* \(at a\)"):
        planrl.PlanQ(env, env.model(), seed=0).learn(200).plan((1, 1, 0))


def test_threads_each_follow_their_own_episodes():
    office = example("office")
    agent = planrl.PlanQ(office.OfficeWorld(), office.model, seed=0).learn(4000)
    with ThreadPoolExecutor(4) as pool:
        played = pool.map(lambda _: episodes(agent, office.OfficeWorld(), 20)[1], range(4))
        assert [lengths.tolist() for lengths in played] == [[15, 29, 29, 30] * 5] * 4


def test_acting_from_inside_a_step_keeps_up_with_the_growing_table():
    class Asking(Corridor):
        def step(self, action):
            answers.append(agent.act(self.cell))
            return super().step(action)

    def make(env):
        return planrl.PlanQ(
            env, simple_model(HILL, lambda c: atoms(safe=0 < c < 40, done=c == 40)), seed=0
        )

    answers, agent = [], make(Asking(40))
    assert np.array_equal(
        agent.learn(400).knowledge()[0].own, make(Corridor(40)).learn(400).knowledge()[0].own
    )
    assert set(answers[-40:]) == {1}


def test_the_calls_of_a_step_grow_with_the_places_and_not_with_their_pairs():
    def calls(count):
        made = []
        model = model_of(
            "(:action walk :parameters (?a ?b) :precondition (and (at ?a) (not (= ?a ?b)))"
            " :effect (and (at ?b) (not (at ?a))))",
            "(at ?p)",
            "(at p9)",
            lambda cell: {("at", f"p{cell // 2}")},
            objects=" ".join(f"p{n}" for n in range(count)),
            abstraction={"walk": lambda cell, args: made.append(0) or (cell, args[1])},
            invariant={"walk": lambda atoms, args: made.append(0) or True},
        )
        planrl.PlanQ(TimeLimit(Corridor(18), 50), model, seed=0).learn(200)
        return len(made)

    assert calls(100) < 15 * calls(10)


@pytest.mark.parametrize("steps", [100, 2_000])
def test_values_and_plans_do_not_depend_on_what_was_asked_before(steps):
    env = gymnasium.make("Taxi-v4", is_rainy=True)
    agent = planrl.PlanQ(env, example("taxi").model, seed=0).learn(steps)

    def ask(state):
        return agent.values(state).tolist(), agent.plan(state)

    def ask_first(state):
        with ThreadPoolExecutor(1) as pool:  # A new thread has been asked nothing.
            return pool.submit(ask, state).result()

    states = np.random.default_rng(0).integers(500, size=40).repeat(2).tolist()
    assert list(map(ask, states)) == list(map(ask_first, states))
