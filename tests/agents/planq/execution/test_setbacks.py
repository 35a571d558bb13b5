"""Worlds that are partly seen or left to chance, and plans that go round in circles."""

import gymnasium
import pytest

import planrl
from planrl.planning import Text
from tests.agents.planq.worlds import Lottery, Story, atoms, named_skills, simple_model


def flags(state):
    return {(name,) for name, value in state.items() if value is True}


def story_model(actions, predicates, **options):
    names = [action.split()[0] for action in actions.split("(:action ")[1:]]
    predicates = " ".join(f"({name})" for name in predicates.split())
    return simple_model(
        actions, flags, predicates=predicates, skills=named_skills(*names), **options
    )


def episodes(agent, env, count=1):
    """Return each episode's actions, through a plain loop over `act`."""
    played = []
    for episode in range(count):
        (state, _), over = env.reset(seed=episode), False
        while not over:
            state, _, terminated, truncated, _ = env.step(agent.act(state))
            over = terminated or truncated
        played.append(env.actions)
    return played


def doorway(state, action, rng):
    """Dropping the box here blocks the door again, which the PDDL does not know."""
    changes = {
        "lift": {"holding": True, "clear": True},
        "drop": {"holding": False, "clear": False},
        "carry": {"far": True},
        "dump": {"holding": False},
        "leave": {"done": True},
    }
    state.update(changes[action])


DOORWAY = """(:action lift :precondition (not (holding)) :effect (and (holding) (clear)))
    (:action drop :precondition (holding) :effect (not (holding)))
    (:action carry :precondition (holding) :effect (far))
    (:action dump :precondition (and (holding) (far)) :effect (not (holding)))
    (:action leave :precondition (and (clear) (not (holding))) :effect (done))"""


@pytest.mark.parametrize("planner", ["auto", "astar", "graphplan"])
@pytest.mark.parametrize("steps", [0, 300])
def test_operators_that_undo_each_other_are_left(planner, steps):
    model = story_model(DOORWAY, "holding clear far done")
    agent = planrl.PlanQ(Story({}, doorway), model, seed=0, planner=planner).learn(steps)
    assert agent.simulator.episodes >= steps // 20
    for actions in episodes(agent, Story({}, doorway), 3):
        assert actions[-2:] == ["dump", "leave"]
        assert len(actions) < 20


def test_goals_that_undo_each_other_are_left():
    def rules(state, action, rng):
        changes = {"heat": {"warm": True, "fresh": False}, "air": {"fresh": True, "warm": False}}
        state.update(changes.get(action, {"fan": True, "fresh": action == "blow"}))

    actions = """(:action heat :effect (warm)) (:action air :effect (fresh))
        (:action plug :effect (fan)) (:action blow :precondition (fan) :effect (fresh))"""
    env = Story({}, rules, lambda state: state.get("warm") and state.get("fresh"))
    model = story_model(actions, "warm fresh fan", goal="(and (warm) (fresh))")
    agent = planrl.PlanQ(env, model, seed=0).learn(300)
    assert all(actions[-1] == "blow" and len(actions) < 15 for actions in episodes(agent, env, 3))


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_the_same_atoms_in_a_later_episode_are_no_circle(limit):
    """Going home ends an episode in the atoms with which the next begins, bar the errand."""

    def rules(state, action, rng):
        state.update(home=action == "return", done=action in ("fetch", "return", "buy"))

    actions = """(:action fetch :precondition (home) :effect (and (done) (not (home))))
        (:action ride :precondition (home) :effect (and (town) (not (home))))
        (:action buy :precondition (town) :effect (done))
        (:action return :precondition (and (done) (not (home))) :effect (home))"""
    model = story_model(actions, "home done town", goal="(and (home) (done))")
    env = Story({"home": True}, rules, lambda state: state["home"] and state["done"], limit)
    agent = planrl.PlanQ(env, model, seed=0).learn(50 * (limit == 100))
    assert episodes(agent, env, 70) == [["fetch", "return"][:limit]] * 70


def gamble(chance, fatal=False):
    """Angling takes a step and may lose the bait, which takes another. Walking takes 30."""

    def rules(state, action, rng):
        state["walked"] = state.get("walked", 0) + (action == "walk")
        caught = action == "angle" and rng.random() < chance
        state.update(baited=action == "bait", done=caught or state["walked"] == 30)
        state["drowned"] = fatal and action == "angle" and not caught

    return Story({}, rules, lambda state: state["done"] or state["drowned"], limit=500)


GAMBLE = """(:action bait :effect (baited)) (:action walk :effect (done))
    (:action angle :precondition (baited) :effect (and (done) (not (baited))))"""


@pytest.mark.parametrize(
    ("chance", "fatal", "choice"),
    [(0.25, False, "angle"), (0.02, False, "walk"), (0.25, True, "walk")],
)
def test_an_operator_that_succeeds_by_chance_costs_its_retries(chance, fatal, choice):
    """Angling until it works takes 2 / chance steps."""
    model = story_model(GAMBLE, "baited done drowned")
    agent = planrl.PlanQ(gamble(chance, fatal), model, seed=0).learn(4_000)
    for _ in range(20):
        assert agent.learn(7).plan({})[-1] == f"({choice})"
    if choice == "angle":
        assert agent.costs()["(bait)"] + agent.costs()["(angle)"] == pytest.approx(8, rel=0.25)


class Angler(gymnasium.Env):
    """Action 0 walks one of 25 cells, 1 baits the hook, and 2 casts it: a win 3 times in 10."""

    observation_space = gymnasium.spaces.MultiDiscrete([26, 2])
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.baited = 0
        return (0, 0), {}

    def step(self, action):
        caught = action == 2 and self.baited and self.np_random.random() < 0.3
        self.cell, self.baited = 25 if caught else self.cell + (action == 0), int(action == 1)
        return (self.cell, self.baited), -1.0, self.cell == 25, False, {}


def test_a_learned_skill_is_not_charged_as_if_its_failures_were_fatal():
    views = dict.fromkeys(["bait", "angle"], lambda observation, args: ())
    model = simple_model(
        GAMBLE,
        lambda observation: atoms(baited=observation[1], done=observation[0] == 25),
        predicates="(baited) (done)",
        abstraction=views,
        skills={"walk": lambda observation, args: 0},
    )
    agent = planrl.PlanQ(Angler(), model, seed=0).learn(4_000)
    assert planrl.evaluate(agent, episodes=300).mean_length == pytest.approx(2 / 0.3, rel=0.15)


CELLAR = Text(
    "cellar.pddl",
    """(define (domain cellar) (:types box key)
      (:predicates (shut ?b - box) (seen ?k - key) (holding ?k - key) (lying ?k - key) (dark) (out))
      (:action light :precondition (dark) :effect (not (dark)))
      (:action open :parameters (?b - box) :precondition (shut ?b) :effect (not (shut ?b)))
      (:action take :parameters (?k - key) :precondition (lying ?k) :effect (holding ?k))
      (:action leave :parameters (?k - key) :precondition (holding ?k) :effect (out)))""",
)


def test_with_no_plan_operators_are_run_until_an_object_brings_one():
    def start(rng):
        return {"boxes": {f"b{rng.integers(10**6)}": n == 1 for n in rng.permutation(4)}}

    def rules(state, action, rng):
        verb, name, *_ = [*action.split(), ""]
        state[verb] = True
        if verb == "open":
            state["boxes"] = dict(state["boxes"])
            state["key"] = state["boxes"].pop(name) or state.get("key")

    def label(state):
        boxes = {("shut", name) for name in state["boxes"]} if "light" in state else {("dark",)}
        key = {("holding" if "take" in state else "lying", "k")} if state.get("key") else set()
        return boxes | key | atoms(out="leave" in state)

    skills = named_skills("light", "open", "take", "leave")
    model = planrl.SymbolicModel(CELLAR, label=label, goal=lambda _: {"out"}, skills=skills)
    env = Story(start, rules, lambda state: "leave" in state)
    agent = planrl.PlanQ(env, model, seed=0)
    assert agent.plan(env.reset()[0]) == ["(light)"]
    assert max(map(len, episodes(agent, env, 20))) <= 7
    report = agent.learn(700).report()
    assert agent.simulator.episodes >= 100
    assert {operator.success_rate for operator in report.operators.values()} == {1}


HOPES = Text(
    "hopes.pddl",
    """(define (domain hopes) (:constants exit) (:predicates (near ?x) (sign ?s) (out))
      (:action look :effect (near exit))
      (:action follow :parameters (?s) :precondition (sign ?s) :effect (near exit))
      (:action leave :precondition (near exit) :effect (out)))""",
)


def hopeful_agent(start):
    """Looking finds the exit after `needed` steps, and shows a sign after `sign` steps."""

    def rules(state, action, rng):
        state["looked"] = state.get("looked", 0) + (action == "look")
        state["near"] = (
            state.get("near") or "follow" in action or state["looked"] == state["needed"]
        )
        state["done"] = action == "leave"

    def label(state):
        near = {("near", "exit")} if state.get("near") else set()
        shown = {("sign", state["name"])} if state.get("looked", 0) >= state["sign"] else set()
        return near | shown | atoms(out=state.get("done"))

    skills = named_skills("look", "follow", "leave")
    model = planrl.SymbolicModel(HOPES, label=label, goal=lambda _: {"out"}, skills=skills)
    return planrl.PlanQ(Story(start, rules, limit=2_000), model, seed=0)


def test_an_object_that_appears_brings_a_better_plan_at_once():
    agent = hopeful_agent(
        lambda rng: {"needed": 20, "sign": rng.choice([3, 99]), "name": rng.random()}
    )
    agent.learn(1_000).env.start = {"needed": 20, "sign": 3, "name": "new"}
    assert episodes(agent, agent.env, 2) == [["look"] * 3 + ["follow new", "leave"]] * 2


def test_a_hope_that_does_not_come_is_given_up_for_this_episode_alone():
    def rules(state, action, rng):
        state[action] = state.get(action, 0) + 1
        found = state.get("look") == state["needed"] or state.get("dig") == 40
        state.update(near=found, done=action == "leave")

    actions = """(:action look :effect (near)) (:action dig :effect (near))
        (:action leave :precondition (near) :effect (done))"""
    env = Story({"needed": 2}, rules, limit=500)
    agent = planrl.PlanQ(env, story_model(actions, "near done"), seed=0).learn(1_000)
    env.start = {"needed": -1}
    (actions,) = episodes(agent, env)
    assert actions[-2:] == ["dig", "leave"]
    assert len(actions) < 120
    env.start = {"needed": 2}
    assert episodes(agent, env) == [["look", "look", "leave"]]


def test_one_operator_that_spans_many_episodes_is_not_taken_to_be_overdue():
    """To `act`, a lottery that is won and begun again looks like one long attempt."""
    model = simple_model(
        "(:action bet :effect (done)) (:action walk :effect (done))",
        lambda cell: atoms(done=cell == 25),
        skills={"walk": lambda cell, args: 1},
        abstraction={"bet": lambda cell, args: ()},
    )
    agent = planrl.PlanQ(Lottery(25), model, seed=0).learn(2_000)
    assert planrl.evaluate(agent, episodes=400).mean_length == pytest.approx(5, rel=0.15)
