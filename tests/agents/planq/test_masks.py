"""PlanQ and HSMQ under action masks, and their values."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import planrl
from planrl.agents.symbolic.sampling import ActionSampler
from planrl.planning import Text
from tests.agents.planq.worlds import Corridor, atoms, example, simple_model
from tests.agents.test_mask_forms import Shelf
from tests.agents.test_masks import Lock, Strict, plain_loop

model = example("taxi").model


def test_planq_takes_no_forbidden_action_and_needs_no_mask_to_act():
    agent = planrl.PlanQ(Strict(gymnasium.make("Taxi-v4")), model, seed=0).learn(3000)
    assert agent.steps == 3000
    assert planrl.evaluate(agent).mean_return > 7
    assert plain_loop(agent, gymnasium.make("Taxi-v4"), 100) > 7


@pytest.mark.parametrize(
    "make", [planrl.PlanQ, lambda *given, seed: planrl.PlanQ(*given, seed=seed, classic=True)]
)
def test_a_forbidden_choice_gives_way_to_the_next_best(make):
    env = gymnasium.make("Taxi-v4")
    agent = make(env, model, seed=0).learn(2000)
    for seed in range(5):
        observation = env.reset(seed=seed)[0]
        values = agent.values(observation)
        best = agent.act(observation)
        assert values[best] == pytest.approx(values.max())
        second = agent.act(observation, np.arange(6) != best)
        assert second != best
        assert values[second] == np.delete(values, best).max()


def test_hsmq_takes_actions_with_parts_and_their_masks(tmp_path):
    env = Lock(spaces.MultiDiscrete([2, 3]), ([1, 1], [1, 1, 0]))
    env.secrets = [spaces.flatten(env.action_space, np.array(each)) for each in ([1, 0], [0, 1])]
    root = planrl.Subtask("root", [(0, 1), (1, 0), (1, 1), (1, 2)])
    planrl.HSMQ(env, root, seed=0, alpha=1).learn(200).save(tmp_path / "agent")
    assert env.taken == {"[0 1]", "[1 0]", "[1 1]"}
    agent = planrl.load(tmp_path / "agent", model=root)
    assert (agent.steps, agent.act(0).tolist()) == (200, [1, 0])
    assert agent.values(1).tolist() == [-np.inf, 1, -np.inf, 0, 0, pytest.approx(0.9)]
    assert agent.act(0, ([1, 0], [1, 1, 1])).tolist() == [0, 1]


@pytest.mark.parametrize("kind", [planrl.PlanQ, planrl.HSMQ])
def test_values_rule_out_what_a_mask_forbids(kind):
    model = simple_model("(:action walk :effect (done))", lambda cell: atoms(done=cell == 3))
    agent = kind(Corridor(3), model, seed=0).learn(300)
    left, right = agent.values(1)
    assert left < right
    assert agent.values(1, mask=[1, 0]).tolist() == [left, -np.inf]


def shelf_model():
    domain = """(define (domain d) (:predicates (full ?p) (ready))
      (:action fill :parameters (?p) :precondition (and (ready) (not (full ?p)))
        :effect (full ?p)))"""
    problem = """(define (problem p) (:domain d) (:objects a b c) (:init)
      (:goal (and (full a) (full b) (full c))))"""

    def label(observation):
        full = {
            ("full", name)
            for name, is_full in zip("abc", observation["full"], strict=True)
            if is_full
        }
        return full | ({("ready",)} if len(full) > 1 else set())

    return planrl.SymbolicModel(Text("d", domain), Text("p", problem), label)


@pytest.mark.parametrize("approach", [None, lambda observation: 0])
@pytest.mark.parametrize("observed", [False, True])
def test_an_operators_environment_obeys_masks_and_passes_them_on(observed, approach):
    env = planrl.OperatorEnv(Shelf(observed), shelf_model(), "fill", approach)
    assert planrl.QLearning(env, seed=0).learn(30).history.returns.tolist() == [1] * 30


def test_actions_with_a_continuous_part_are_drawn_under_their_mask():
    space = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 1)])
    mask = np.array([0, 1, 1, 0, 1], bool), None
    drawn = {tuple(ActionSampler(space).draw_allowed(seed, mask)[0]) for seed in range(20)}
    assert drawn == {(1, 0), (1, 2)}


def test_text_and_alternatives_are_drawn_under_their_mask():
    space = spaces.Dict(say=spaces.Text(3, charset="ab"), do=spaces.OneOf([spaces.Discrete(2)] * 2))
    second = np.int8([0, 1])
    mask = {"say": (2, second), "do": (second, second)}
    drawn = [ActionSampler(space).draw_allowed(seed, mask) for seed in range(10)]
    assert {(each["say"], each["do"][1]) for each in drawn} == {("bb", 1)}


@pytest.mark.parametrize("classic", [False, True])
def test_planq_reads_a_mask_in_the_observation(classic):
    agent = planrl.PlanQ(Shelf(observed=True), shelf_model(), seed=0, classic=classic)
    for allowed in np.eye(3, dtype=np.int8):
        agent.reset()
        assert allowed[agent.act({"full": np.int8([1, 1, 0]), "action_mask": allowed})]
