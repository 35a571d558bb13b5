"""A live agent moves to a changed problem, and keeps what it has learned."""

import dataclasses
import signal

import numpy as np
import pytest

import planrl
from planrl.agents.planq.domain_learner import Domain
from planrl.planning import Text, read
from tests.agents.planq.worlds import Corridor, Roads, atoms, simple_model

ROADS = {"sa": 1, "ag": 1, "sg": 6}


def driver(env):
    return {"drive": lambda place, args: env.towns.index(args[1])}


def reground(agent, problem, versions=None):
    agent.engine.loop.adopt(Domain(problem, versions or {}))


def without_road(agent, road):
    problem = agent.engine.observer.groundings.problem
    facts = [atom for atom in problem.initial if atom != ("road", *road)]
    return dataclasses.replace(problem, initial=facts)


def test_records_carry_over_by_name_and_actors_follow():
    env = Roads(ROADS)
    agent = planrl.PlanQ(env, env.model(), seed=0).learn(2_000)
    whole, costs, report = agent.engine.observer.groundings.problem, agent.costs(), agent.report()

    reground(agent, without_road(agent, "ag"))
    assert agent.costs() == {name: costs[name] for name in ("(drive s a)", "(drive s g)")}
    assert agent.report().operators["drive"].tries == report.operators["drive"].tries
    assert env.route_of(agent) == "sg"

    reground(agent, whole)
    agent.learn(300)
    assert env.route_of(agent) == "sag"


def test_moving_to_the_same_problem_at_every_step_leaves_the_episodes_whole():
    env = Roads({"sa": 4, "ag": 4})
    agent = planrl.PlanQ(env, env.model(skills=driver(env)), seed=0).learn(3)
    episodes = agent.simulator.episodes
    for _ in range(40):
        reground(agent, dataclasses.replace(agent.engine.observer.groundings.problem))
        agent.learn(1)
    assert agent.simulator.episodes - episodes == 5


def test_a_running_operator_may_vanish():
    env = Roads({"sa": 9, "ag": 1, "sg": 20})
    agent = planrl.PlanQ(env, env.model(skills=driver(env)), seed=0).learn(3)
    running = agent.engine.observer.operator(agent.engine.loop.executor.attempt.operator)
    reground(agent, without_road(agent, running[1]))
    assert agent.learn(200).report().operators["drive"].tries > 0
    assert running[1][1] not in env.route_of(agent)[1]


def corridor_model(actions, **functions):
    return simple_model(actions, lambda cell: atoms(safe=cell >= 3, done=cell == 6), **functions)


FINISH = "(:action finish :precondition (safe) :effect (done))"
APPROACH = "(:action approach :effect (safe))"


def test_a_schema_that_is_added_is_learned_and_may_go_again():
    agent = planrl.PlanQ(Corridor(6), corridor_model("(:action finish :effect (done))"), seed=0)
    first, task = agent.learn(300).engine.observer.groundings.problem, agent.signature()
    reground(agent, corridor_model(FINISH + APPROACH).problem, {"finish": " 2"})
    assert agent.report().operators["finish"].tries == 0
    assert agent.learn(500).plan(0) == ["(approach)", "(finish)"]
    assert planrl.evaluate(agent).mean_length == 6
    assert agent.signature() == task

    reground(agent, first)
    assert agent.plan(0) == ["(finish)"]
    assert planrl.evaluate(agent).mean_length == 6


def test_a_schema_that_no_skill_can_learn_is_refused_and_nothing_changes():
    model = corridor_model("(:action finish :effect (done))", skills={"finish": lambda *_: 1})
    agent = planrl.PlanQ(Corridor(6), model, seed=0).learn(20)
    with pytest.raises(planrl.InputError, match="no skill of this model can learn approach"):
        reground(agent, corridor_model(FINISH + APPROACH).problem)
    assert agent.learn(20).plan(0) == ["(finish)"]


def test_a_goal_may_name_an_atom_that_only_the_label_gives():
    domain = Text("d", "(define (domain d) (:predicates (done) (lit)) (:action go :effect (done)))")
    problem = Text("p", "(define (problem p) (:domain d) (:goal (done)))")
    model = planrl.SymbolicModel(
        domain, problem, lambda cell: atoms(lit=True, done=cell == 4), lambda _: {"done", "lit"}
    )
    assert read(domain, None).goal == ()
    assert planrl.evaluate(planrl.PlanQ(Corridor(4), model, seed=0).learn(200)).mean_length == 4


def test_ctrl_c_waits_until_the_move_is_whole():
    env = Roads(ROADS)
    agent = planrl.PlanQ(env, env.model(), seed=0).learn(500)
    skill = agent.engine.skills[0]
    carry = skill.reground
    skill.reground = lambda renumbering: (signal.raise_signal(signal.SIGINT), carry(renumbering))
    with pytest.raises(KeyboardInterrupt):
        reground(agent, without_road(agent, "ag"))
    assert np.shape(agent.engine.loop.attempts.endings)[0] == 2
    assert env.route_of(agent.learn(100)) == "sg"


def test_skills_and_costs_load_into_a_domain_in_which_an_operator_has_gained_an_effect():
    agent = planrl.PlanQ(Corridor(6), corridor_model(FINISH + APPROACH), seed=0).learn(300)
    edited = corridor_model(FINISH.replace("(done)", "(and (done) (safe))") + APPROACH)
    moved = agent.transfer(Corridor(6), edited)
    assert moved.costs() == agent.costs()
    assert planrl.evaluate(moved).mean_length == 6
