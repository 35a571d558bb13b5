"""Skills that the user brings: as functions, as learners, and as a new kind."""

import gymnasium
import numpy as np
import pytest

import planrl
from benchmarks.planq_worlds import reach_model
from planrl.agents.planq.skills.interpreted import InterpretedSkill
from planrl.agents.planq.transition import Transition
from planrl.agents.symbolic.model import SkillSpec
from planrl.agents.symbolic.symbolic_state import FAILED, IN_PROGRESS, SUCCEEDED
from tests.agents.planq.worlds import Corridor, Roads, atoms, example, simple_model

LEGS = "(:action out :effect (safe)) (:action on :precondition (safe) :effect (done))"


def legs(**functions):
    return simple_model(LEGS, lambda cell: atoms(safe=cell >= 2, done=cell == 5), **functions)


def right(cell, args):
    return 1


def test_given_skills_need_no_learning():
    agent = planrl.PlanQ(Corridor(5), legs(skills={"out": right, "on": right}))
    assert (agent.plan(0), agent.plan(3), agent.plan(5)) == (["(out)", "(on)"], ["(on)"], [])
    assert planrl.evaluate(agent, episodes=2).lengths.tolist() == [5, 5]


@pytest.mark.parametrize("classic", [False, True])
def test_given_skills_mix_with_learned_ones_and_survive_saving(classic, tmp_path):
    model = legs(skills={"out": right})
    planrl.PlanQ(Corridor(5), model, seed=0, classic=classic).learn(2000).save(tmp_path / "agent")
    agent = planrl.load(tmp_path / "agent", Corridor(5), model=model)
    assert planrl.evaluate(agent, episodes=1).lengths == [5]
    out, on = agent.report().operators.values()
    assert {out.skill, on.skill} == {"yours", "classic" if classic else "table"}
    # While `on` explores it sometimes steps back, and `out` then begins one step from its end.
    expected = {"(out)": 1, "(on)": 1} if classic else {"(out)": 2, "(on)": 3}
    assert agent.costs() == pytest.approx(expected, abs=0.05)
    with pytest.raises(planrl.InputError, match="out to be a skill of your own"):
        planrl.load(tmp_path / "agent", Corridor(5), model=legs())


@pytest.mark.parametrize(("risk", "route"), [(0.0, "sg"), (0.5, "sag")])
def test_measured_costs_steer_the_planner(risk, route):
    env = Roads({"sg": 5, "sa": 3, "ag": 3, "sb": 1, "bg": 9}, risk={"sg": risk})
    model = env.model(skills={"drive": lambda place, args: env.towns.index(args[1])})
    agent = planrl.PlanQ(env, model, seed=0).learn(1000)
    assert env.route_of(agent) == route
    assert (agent.costs()["(drive s a)"], agent.costs()["(drive b g)"]) == (3, 9)


class Recorder:
    def __init__(self):
        self.transitions = []

    def __call__(self, cell, args):
        return 1

    def explore(self, cell, args):
        return int(len(self.transitions) != 0)

    def learn(self, transition):
        self.transitions.append(transition)


def test_a_skill_learns_from_the_steps_that_it_ran():
    skill = Recorder()
    agent = planrl.PlanQ(Corridor(5, limit=8), legs(skills={"on": skill, "out": right}), seed=0)
    planrl.evaluate(agent.learn(8), Corridor(5))
    seen = [(t.observation, t.action, t.next_observation, t.reward) for t in skill.transitions]
    assert seen == [(2, 0, 1, 0), (2, 1, 3, 0), (3, 1, 4, 0), (4, 1, 5, 1)]
    ends = [(t.failed, t.succeeded, t.terminated, t.truncated) for t in skill.transitions]
    assert ends == [(1, 0, 1, 0), (0, 0, 0, 0), (0, 0, 0, 0), (0, 1, 1, 0)]


def test_a_time_limit_truncates_a_skills_attempt():
    skill = Recorder()
    planrl.PlanQ(Corridor(5, limit=2), legs(skills={"out": skill}), seed=0).learn(2)
    assert [(t.truncated, t.terminated) for t in skill.transitions] == [(0, 0), (1, 0)]


@pytest.mark.parametrize("action", [np.int8(1), np.array(1), np.array([1]), True])
def test_an_action_may_come_in_any_reasonable_form(action):
    model = legs(skills=dict.fromkeys(["out", "on"], lambda cell, args: action))
    assert planrl.PlanQ(Corridor(5), model).act(0) == 1


@pytest.mark.parametrize("action", [2, None, 0.5, (1, None), "right"])
def test_a_bad_action_is_named(action):
    agent = planrl.PlanQ(Corridor(5), legs(skills={"out": lambda cell, args: action}))
    with pytest.raises(planrl.InputError, match=r"skill of out must return an action of Discrete"):
        agent.learn(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: legs(skills={"outt": right}), "did you mean out"),
        (lambda: legs(skills={"out": 1}), "the skill of out must be a function"),
        (lambda: planrl.HSMQ(Corridor(5), legs(skills={"out": right})), "PlanQ does"),
    ],
)
def test_a_skill_that_cannot_work_is_refused(make, message):
    with pytest.raises(planrl.InputError, match=message):
        make()


def test_a_policy_from_an_outside_learner_runs_with_continuous_actions(tmp_path):
    survey = example("survey")
    agent = survey.make_agent().learn(1000)
    agent.save(tmp_path / "agent")
    loaded = planrl.load(tmp_path / "agent", agent.env, model=agent.model)
    assert planrl.evaluate(loaded, episodes=20).terminated.all()
    assert agent.act(agent.env.reset(seed=0)[0]).shape == (2,)
    assert agent.report().warnings() == []
    with pytest.raises(planrl.InputError, match=r"to learn sample: expected Discrete.*skills="):
        planrl.PlanQ(survey.Bay(), survey.make_model({"dock": survey.dock}))


def test_a_group_can_mix_given_and_learned_skills():
    def make(rank):
        return planrl.PlanQ(Corridor(5), legs(skills={"out": right}), seed=0, rank=rank)

    group = planrl.train_group(make, 200, agents=2, period=20)
    assert planrl.evaluate(group.agent, episodes=1).lengths == [5]


def test_an_operator_env_is_truncated_when_the_episode_is_won_by_other_means():
    model = simple_model(
        "(:action hide :effect (safe)) (:action finish :effect (done))",
        lambda cell: atoms(done=cell == 1),
    )
    env = planrl.OperatorEnv(Corridor(1), model, "hide")
    env.reset(seed=0)
    assert env.step(1)[1:4] == (0, False, True)


class Repeat(SkillSpec):
    """A new kind of skill: it tries each action in turn, and keeps one that has succeeded."""

    def shape(self):
        return "repeat"

    def build(self, name, context):
        return RepeatSkill(name, context)


class RepeatSkill(InterpretedSkill):
    kind, action = "repeat", 0

    def act(self, observation, args):
        return self.action

    def learn(self, transition, next_observation, args):
        if transition.ends_attempt and transition.status != SUCCEEDED:
            self.action = (self.action + 1) % len(self.context.agent.actions)


def test_a_new_kind_of_skill_needs_no_change_elsewhere():
    model = legs(abstraction={"out": Repeat()})
    agent = planrl.PlanQ(Corridor(5, limit=20), model, seed=0).learn(300)
    assert planrl.evaluate(agent, episodes=1).lengths == [5]
    assert (agent.report().operators["out"].skill, agent.costs()["(out)"] < 9) == ("repeat", True)


def test_a_skill_that_often_runs_out_of_time_is_not_priced_as_if_it_worked():
    class Icy(Roads):
        def reset(self, **options):
            seen = super().reset(**options)
            self.closed = {"sg"} if self.np_random.random() < 0.8 else set()
            return seen

    env = Icy({"sg": 4, "sa": 3, "ag": 3}, limit=12)
    model = env.model(skills={"drive": lambda place, args: env.towns.index(args[1])})
    for seed in range(5):
        agent = planrl.PlanQ(env, model, seed=seed).learn(3000)
        assert agent.plan((0, 0, 0)) == ["(drive s a)", "(drive a g)"]


def test_a_skill_that_takes_long_is_given_the_time():
    model = reach_model(lambda cell: cell == 1500, skills={"go": right})
    agent = planrl.PlanQ(Corridor(1500), model, seed=0).learn(15_000)
    assert agent.report().operators["go"].failures == {"out of time": 1}


def test_actions_may_be_tuples_of_unlike_parts():
    space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(2), gymnasium.spaces.Box(0, 1, (2,))])
    env = gymnasium.wrappers.TransformAction(Corridor(5), lambda action: action[0], space)
    model = legs(skills=dict.fromkeys(["out", "on"], lambda cell, args: (1, np.zeros(2))))
    assert planrl.evaluate(planrl.PlanQ(env, model).learn(20), episodes=1).lengths == [5]


def test_a_controller_is_told_when_each_attempt_begins():
    class Driver:
        """Looks at its destination only once."""

        def begin_attempt(self, place, args):
            begun.append(args)
            self.action = env.towns.index(args[1])

        def __call__(self, place, args):
            return self.action

    env, begun = Roads({"sa": 2, "ag": 3}), []
    agent = planrl.PlanQ(env, env.model(skills={"drive": Driver()}), seed=0).learn(10)
    assert env.route_of(agent) == "sag"
    assert begun == [("s", "a"), ("a", "g")] * 3


@pytest.mark.parametrize(
    ("status", "setback", "value"),
    [
        (SUCCEEDED, 0.0, 1.0),
        (SUCCEEDED, 2.0, 0.25),
        (FAILED, 3.0, 0.125),
        (FAILED, 0.0, 0.5),  # no more than a step in place
        (FAILED, np.inf, -1.0),
        (IN_PROGRESS, 0.0, 0.5),
        (IN_PROGRESS, 2.0, 0.125),
    ],
)
def test_a_tiled_skill_values_a_step_by_its_setback(status, setback, value):
    coder = planrl.TileCoder([-0.5], [5.5], tiles=6, tilings=8)
    tiled = planrl.Tiled(lambda cell, args: [cell], coder, alpha=1.0, gamma=0.5, lambda_=0.0)
    agent = planrl.PlanQ(Corridor(5), reach_model(lambda cell: cell == 5, view=tiled), seed=0)
    skill = agent.engine.skills[0].inner
    # Every value starts at 1, and a step size of 1 replaces it with the target.
    action = skill.choose(0, (), first_step=True, progress=0.0)
    step = Transition(0, action, -1.0, 1.0, None, None, status, False, False, setback, False)
    skill.learn(step, 4, ())
    skill.act(0, ())
    assert skill.scores()[action] == pytest.approx(value)
