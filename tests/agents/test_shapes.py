"""A table that is keyed by whole observations is of no use where they have another shape."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import planrl
from planrl.domains.shapes import declared_shape, may_vary, observed_shape
from tests.agents.flat_and_hsmq_tasks import crossing, grid

FIXTURES = Path(__file__).with_name("fixtures")
BOTH_SHAPES = r"expected observations of shape \(2,\), found \(3,\)"
SHORTEST = 6


def steps(agent, env=None):
    return planrl.evaluate(agent, env, episodes=2).mean_length


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.planrl"


@pytest.mark.parametrize("learner", [planrl.HSMQ, planrl.PlanQ])
@pytest.mark.parametrize("is_declared", [True, False])
def test_another_shape_is_refused_and_a_wider_range_is_not(learner, is_declared, path):
    model, longer = crossing(), grid(0, is_declared=is_declared)
    agent = learner(grid(is_declared=is_declared), model, seed=0).learn(4000)
    agent.save(path)
    with pytest.raises(planrl.InputError, match=BOTH_SHAPES):
        planrl.load(path, longer, model=model)
    for player in agent, planrl.load(path, model=model):
        with pytest.raises(planrl.InputError, match=BOTH_SHAPES):
            planrl.evaluate(player, longer)
        assert steps(player, grid(columns=9)) == SHORTEST
    assert steps(planrl.load(path, grid(columns=9), model=model)) == SHORTEST


def test_transfer_to_another_shape_is_refused():
    with pytest.raises(planrl.InputError, match=BOTH_SHAPES):
        planrl.PlanQ(grid(), crossing(), seed=0).transfer(grid(0))


@pytest.mark.parametrize("learner", [planrl.HSMQ, planrl.PlanQ])
def test_views_carry_over_to_another_shape(learner, path):
    model = crossing(abstraction={"go": lambda seen, args: seen[:2]})
    agent = learner(grid(), model, seed=0).learn(4000)
    agent.save(path)
    assert steps(agent, grid(0)) == steps(planrl.load(path, grid(0), model=model)) == SHORTEST


def test_a_hand_made_subtask_with_no_abstraction_needs_its_shape(path):
    root = planrl.Subtask("root", range(4))
    agent = planrl.HSMQ(grid(), root, seed=0)
    agent.save(path)
    with pytest.raises(planrl.InputError, match=BOTH_SHAPES):
        planrl.load(path, grid(0), model=root)
    with pytest.raises(planrl.InputError, match=BOTH_SHAPES):
        planrl.evaluate(agent, grid(0))


def test_the_spaces_tell_the_shape_in_format_2(path):
    old, model = FIXTURES / "hsmq-grid-2.planrl", crossing()
    planrl.load(old, model=model).save(path)
    for file in old, path:
        with pytest.raises(planrl.InputError, match=BOTH_SHAPES):
            planrl.load(file, grid(0), model=model)
        with pytest.raises(planrl.InputError, match=BOTH_SHAPES):
            planrl.evaluate(planrl.load(file, model=model), grid(0))
        assert steps(planrl.load(file, grid(columns=9), model=model)) == SHORTEST


def test_format_2_opens_where_a_wrapper_has_kept_the_old_space():
    old, env = FIXTURES / "hsmq-grid-undeclared-2.planrl", grid(is_declared=False)
    assert steps(planrl.load(old, env, model=crossing())) == SHORTEST
    assert steps(planrl.load(old, model=crossing()), env) == SHORTEST


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Discrete(3), "()"),
        (spaces.Box(0, 1, (2, 3)), "(2, 3)"),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(5)]), "(2,)"),
        (spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(4)]), "[(), (4,)]"),
        (spaces.Dict(b=spaces.Text(5), a=spaces.MultiDiscrete([2, 2])), "{'a': (2,), 'b': ()}"),
    ],
)
def test_a_space_and_its_observations_have_one_shape(space, shape):
    assert declared_shape(space) == observed_shape(space.sample()) == shape
    assert not may_vary(space)


def test_a_sequence_has_no_fixed_shape():
    space = spaces.Dict(held=spaces.Sequence(spaces.Discrete(3)))
    assert (declared_shape(space), may_vary(space)) == (None, True)
    assert observed_shape([[1, 2, 3], (4, 5, 6)]) == observed_shape(np.zeros((2, 3)))
