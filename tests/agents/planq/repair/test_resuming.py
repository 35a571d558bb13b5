"""A run that is saved and loaded in the middle of an experiment goes on as if it had not been."""

import contextlib

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.agents.saving import restore, snapshot
from planrl.planning import Text


def reset(state, parameters, rng):
    state[0], state[1], state[2] = 3, 0, 0


def step(state, action, parameters, rng):
    """The state is (cell, key, open). Action 2 takes the key in cell 0, and turns it in cell 6."""
    if action < 2:
        state[0] = min(6, max(0, state[0] + 2 * action - 1))
    elif state[0] == 0:
        state[1] = 1
    elif state[0] == 6:
        state[2] = state[1]
    return -1.0, state[2] == 1


def label(state, parameters, out):
    out[0], out[1] = 0, 1
    return int(state[1] + state[2])


def cell(state, parameters, schema, args, out):
    out[0] = state[0]
    return 1


def learner(actions, abstraction):
    space = gymnasium.spaces.Box(0, 6, (3,))
    env = planrl.CompiledEnv(reset, step, space, actions=3, episode_limit=200)
    domain = Text("d", f"(define (domain d) (:predicates (key) (open)) {actions})")
    problem = Text("p", "(define (problem p) (:domain d) (:init) (:goal (open)))")
    atoms = [("key",), ("open",)]
    model = planrl.CompiledModel(domain, problem, atoms, label, abstraction=abstraction)
    return planrl.PlanQ(env, model, seed=0)


@pytest.mark.parametrize(
    ("actions", "abstraction", "kind"),
    [
        ("(:action take :effect (key)) (:action turn :effect (open))", cell, "precondition"),
        ("(:action turn :precondition (key) :effect (open))", None, "operator"),
    ],
)
def test_a_resumed_run_repairs_as_an_unbroken_one_does(actions, abstraction, kind):
    unbroken, resumed = learner(actions, abstraction).learn(6000), learner(actions, abstraction)
    while resumed.steps < 6000:
        with contextlib.suppress(planrl.UnsolvableError):
            resumed.learn(min(131, 6000 - resumed.steps), total=6000)
        saved, resumed = snapshot(resumed), learner(actions, abstraction)
        restore(resumed, *saved)
    assert [repair.kind for repair in unbroken.report().repairs] == [f"missing {kind}"]
    expected, found = snapshot(unbroken)[1], snapshot(resumed)[1]
    assert expected.keys() == found.keys()
    names = [name for name in expected if name.startswith("table") or "/repair/" in name]
    assert "resume/repair/notes" in names
    assert [name for name in names if not np.array_equal(expected[name], found[name])] == []
