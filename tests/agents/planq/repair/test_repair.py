"""Mistakes in a domain are found and mended, and what is only hard or chancy is left alone."""

import copy
import json

import pytest
from click.testing import CliRunner

import planrl
from benchmarks.repair_held_out import Chests, Post
from benchmarks.repair_worlds import TYPICAL_MISTAKES, Vault, single_mistakes
from planrl.agents.saving import restore, snapshot
from planrl.commands import main
from planrl.planning import Text
from tests.agents.planq.worlds import EXAMPLES, example
from tests.planning.helpers import is_valid, parse_with_up

SMALL = {"width": 7, "height": 5}
FEWEST = 16  # 4 to the key, 1 to take it, 4 to the door, 1 to unlock it and 6 to the goal
PROBLEM = Text("problem", "(define (problem in) (:domain vault) (:init) (:goal (done)))")


def vault(**options):
    return Vault(**SMALL, **options)


def learner(mistake, seed=0, **settings):
    changes, options = TYPICAL_MISTAKES[mistake]
    return planrl.PlanQ(vault(**options), vault().model(**changes), seed=seed, **settings)


def repairs(agent):
    return [(repair.operator, repair.kind, repair.pddl) for repair in agent.report().repairs]


def steps_taken(agent, env=None):
    return planrl.evaluate(agent, env, episodes=2).mean_length


def taxi_with(old, new, **functions):
    taxi, text = example("taxi"), (EXAMPLES / "taxi" / "domain.pddl").read_text()
    assert old in text
    domain, problem = Text("domain", text.replace(old, new)), EXAMPLES / "taxi" / "problem.pddl"
    model = planrl.SymbolicModel(domain, problem, taxi.label, taxi.goal, **functions)
    return planrl.PlanQ(taxi.gymnasium.make("Taxi-v4"), model, seed=0)


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ("a missing precondition", [("unlock", "missing precondition", "(key)")]),
        ("a wrong delete", [("unlock", "wrong effect", "(not (key))")]),
        ("a wrong add", [("take", "wrong effect", "(open)")]),
        ("a missing delete", [("unlock", "missing effect", "(not (key))")]),
    ],
)
def test_a_typical_mistake_gets_its_repair_and_no_other(mistake, expected):
    agent = learner(mistake).learn(5000)
    assert repairs(agent) == expected
    assert steps_taken(agent) == FEWEST


def test_the_repaired_domain_has_the_right_plan_for_another_planner_too():
    agent = learner("a missing operator").learn(4000)
    assert [found[:2] for found in repairs(agent)] == [("achieve-key", "missing operator")]
    assert "(key) came true" in str(agent.report())
    assert steps_taken(agent) == FEWEST
    domain = Text("repaired", agent.domain())
    solution = planrl.plan(domain, PROBLEM)
    assert solution.plan == ["(achieve-key)", "(unlock)", "(enter)", "(finish)"]
    assert is_valid(solution, parse_with_up(domain, PROBLEM))
    assert [schema.name for schema in agent.model.problem.schemas] == ["unlock", "enter", "finish"]


def test_two_mistakes_are_both_mended():
    model = vault().model(
        take=":precondition (not (key)) :effect (and (key) (inside))",
        finish=":precondition (inside) :effect (and)",
    )
    agent = planrl.PlanQ(vault(), model, seed=0).learn(8000)
    assert ("finish", "missing effect", "(done)") in repairs(agent)
    assert ("take", "wrong effect", "(inside)") in repairs(agent)
    assert steps_taken(agent) == FEWEST


def test_a_missing_delete_is_mended_once_a_plan_relies_on_the_atom():
    model = vault().model(finish=":precondition (and (inside) (key)) :effect (done)")
    agent = planrl.PlanQ(vault(spends_key=True), model, seed=0).learn(5000)
    assert ("unlock", "missing effect", "(not (key))") in repairs(agent)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (":precondition (waiting ?stand)", "", ("fetch", "missing precondition")),
        ("(and (waiting ?stand) (not", "(and (not", ("deliver", "missing effect")),
    ],
)
def test_repairs_are_lifted_over_the_parameters(old, new, expected):
    view = example("taxi").view
    agent = taxi_with(old, new, abstraction={"fetch": view, "deliver": view}).learn(6000)
    assert repairs(agent) == [(*expected, "(waiting ?stand)")]
    assert planrl.evaluate(agent, episodes=50, seed=0).mean_return > 7


def test_numbers_and_derived_atoms_stay_whole_where_the_label_gives_the_objects():
    env = vault()
    domain = """(define (domain vault) (:types door) (:functions (keys))
      (:predicates (open ?d - door) (shut ?d - door) (inside) (done) (armed))
      (:derived (armed) (>= (keys) 1))
      (:action take :precondition (< (keys) 1) :effect (increase (keys) 1))
      (:action unlock :parameters (?d - door) :precondition (and (armed) (shut ?d))
        :effect (and (open ?d) (not (shut ?d)) (done)))
      (:action enter :parameters (?d - door) :precondition (open ?d) :effect (inside))
      (:action finish :precondition (inside) :effect (done)))"""

    def label(seen):
        door = "open" if seen[3] else "shut", "gate"
        return env.label(seen) - {("key",), ("open",)} | {door, ("=", ("keys",), seen[2])}

    model = planrl.SymbolicModel(
        Text("domain", domain),
        label=label,
        goal=lambda seen: {("done",), ("open", "gate")},
        abstraction=vault().model().abstraction,
    )
    agent = planrl.PlanQ(env, model, seed=0).learn(5000)
    assert repairs(agent) == [("unlock", "wrong effect", "(done)")]
    assert steps_taken(agent) == FEWEST
    assert "(:derived (armed) (>= (keys) 1))" in agent.domain()
    assert ":effect (increase (keys) 1)" in agent.domain()


def test_a_missing_delete_is_mended_though_no_attempt_goes_wrong():
    """If the passenger stayed aboard, a stop at the nearest stand would seem to cost nothing."""
    view = example("taxi").view
    agent = taxi_with("(not (riding))", "", abstraction={"fetch": view, "deliver": view})
    (repair,) = agent.learn(1500).report().repairs
    assert (repair.operator, repair.pddl, repair.keeps_skill) == ("deliver", "(not (riding))", True)
    assert agent.plan(agent.env.unwrapped.encode(2, 2, 0, 3)) == ["(fetch red)", "(deliver blue)"]


@pytest.mark.parametrize(
    ("world", "mistake", "expected"),
    [
        (Chests, "unlock does not give (not (has ?k))", "(not (has ?k))"),
        (Post, "lower does not give (at ?p ?d)", "(at ?p ?d)"),
    ],
)
def test_typed_parameters_and_the_labels_own_objects_are_mended_too(world, mistake, expected):
    agent = planrl.PlanQ(world(), dict(single_mistakes(world.model()))[mistake], seed=0)
    assert [repair.pddl for repair in agent.learn(3000).report().repairs] == [expected]
    assert steps_taken(agent) == world.fewest_steps


def test_an_atom_that_is_lost_on_the_way_is_deleted():
    """Plans walk on from places that were left, so no walk ever arrives."""
    office = example("office")
    model = dict(single_mistakes(office.model))["walk does not give (not (at ?from))"]
    agent = planrl.PlanQ(office.OfficeWorld(), model, seed=0).learn(2500)
    ((operator, kind, pddl),) = repairs(agent)
    assert (operator, kind) == ("walk", "missing effect")
    assert pddl in ("(not (at ?from))", "(forall (?other - place) (not (at ?other)))")
    assert planrl.evaluate(agent, episodes=4).terminated.all()


@pytest.mark.parametrize("options", [{"slip": 0.5}, {"luck": 0.03}])
def test_a_chancy_world_is_not_repaired(options):
    for seed in range(3):
        agent = planrl.PlanQ(vault(**options), vault().model(), seed=seed)
        assert not any(repairs(agent.learn(500)) for _ in range(8))


def test_an_effect_that_is_the_only_hope_stays():
    """Only `finish` promises (done). The label never gives that, but does give its other effect."""
    env = vault()
    model = env.model(enter=None, finish=":precondition (open) :effect (and (inside) (done))")
    model.label = lambda seen: env.label(seen) - {("done",)}
    agent = planrl.PlanQ(env, model, seed=0).learn(4000)
    assert agent.report().operators["finish"].tries > 20
    assert repairs(agent) == []


def test_a_repair_is_withdrawn_when_the_world_changes():
    agent = learner("a wrong delete").learn(4000)
    assert len(repairs(agent)) == 1
    moved = agent.transfer(vault(spends_key=True))
    assert repairs(moved) == repairs(agent)
    assert steps_taken(moved) == FEWEST
    assert repairs(moved.learn(3000)) == []
    assert steps_taken(moved) == FEWEST


@pytest.mark.parametrize("mistake", ["a missing precondition", "a missing operator"])
def test_repairs_are_saved_with_their_evidence(mistake, tmp_path):
    agent = learner(mistake).learn(5000)
    agent.save(tmp_path / "agent.planrl")
    loaded = planrl.load(tmp_path / "agent.planrl", vault(), model=agent.model)
    assert str(loaded.report()) == str(agent.report())
    assert loaded.domain() == agent.domain() != learner(mistake).domain()
    assert steps_taken(loaded) == steps_taken(copy.deepcopy(loaded).learn(300)) == FEWEST


def test_damaged_evidence_is_refused():
    header, arrays = snapshot(learner("a wrong add").learn(500))
    arrays["memory/repair/notes"] = arrays["memory/repair/notes"][:-9]
    with pytest.raises(planrl.InputError, match="damaged"):
        restore(learner("a wrong add"), header, arrays)


def test_skills_survive_the_copying_of_a_repair_into_the_domain():
    agent = learner("a missing precondition").learn(5000).transfer(vault(), vault().model())
    assert repairs(agent) == []
    assert steps_taken(agent) == FEWEST


def test_the_repaired_domain_loads_the_agent_that_wrote_it(tmp_path):
    agent, path = learner("a missing operator").learn(4000), tmp_path / "agent.planrl"
    views = agent.model.abstraction
    model = planrl.SymbolicModel(Text("d", agent.domain()), PROBLEM, vault().label, None, views)
    for _ in range(2):  # The second file was saved with the operator in the domain.
        agent.save(path)
        agent = planrl.load(path, vault(), model=model)
        assert repairs(agent) == []
        assert steps_taken(agent) == steps_taken(agent.learn(200)) == FEWEST
    with pytest.raises(planrl.InputError, match="another task"):
        planrl.load(path, vault(), model=vault().model())


def test_repair_does_not_depend_on_how_the_run_is_cut():
    whole, parts = learner("a missing precondition").learn(3000), learner("a missing precondition")
    while parts.steps < 3000:
        steps_taken(parts.learn(375, total=3000), vault())
    assert repairs(whole)
    assert str(whole.report()) == str(parts.report())


@pytest.mark.parametrize("mistake", ["a missing operator", "a wrong add"])
def test_a_group_shares_its_repairs(mistake):
    agents = []

    def make_agent(rank):
        agents.append(learner(mistake, rank=rank))
        return agents[-1]

    planrl.train_group(make_agent, agents=3, steps=3000, transport="simulated")
    members = [agent for agent in agents if agent.steps >= 3000]
    # Each repair is worded by the member that made it, so equal words show that it was passed on.
    assert len({tuple(map(str, member.report().repairs)) for member in members}) == 1
    assert repairs(members[0])
    assert [steps_taken(member) for member in members] == [FEWEST] * 3


def test_no_plan_is_an_error_only_after_the_whole_call_and_loses_nothing():
    env = vault(luck=0.0)
    agent = planrl.PlanQ(env, env.model(unlock=None), seed=0)
    with pytest.raises(planrl.UnsolvableError, match=r"\(open\) .*never seen to hold"):
        agent.learn(1000)
    assert agent.steps == 1000
    assert agent.report().operators["take"].success_rate
    env.luck = 1.0
    assert steps_taken(agent.learn(5000)) == FEWEST


def test_the_classic_learner_repairs_nothing():
    agent = learner("a missing operator", classic=True)
    with pytest.raises(planrl.UnsolvableError):
        agent.learn(1000)
    assert agent.steps == 0
    assert repairs(learner("a wrong add", classic=True).learn(3000)) == []


def test_train_writes_the_repaired_domain(tmp_path):
    task, out = tmp_path / "vault_task.py", tmp_path / "out"
    task.write_text(
        "from benchmarks.repair_worlds import TYPICAL_MISTAKES, Vault\n"
        "make = lambda: Vault(7, 5)\n"
        "model = make().model(**TYPICAL_MISTAKES['a wrong add'][0])\n"
    )
    options = ["--model", f"{task}:model", "--steps", "4000", "--out", str(out), "--json"]
    result = CliRunner().invoke(main, ["train", f"{task}:make", *options])
    assert result.exit_code == 0, result.output
    assert [found["pddl"] for found in json.loads(result.stdout)["repairs"]] == ["(open)"]
    assert planrl.plan(out / "repaired-domain.pddl", PROBLEM).plan[:2] == ["(take)", "(unlock)"]


def test_a_repair_survives_a_rare_exception():
    """The lock does keep the key now and then, but so seldom that no plan should count on it."""

    class Sticky(Vault):
        episodes = 0

        def reset(self, **options):
            self.episodes += 1
            self.spends_key = self.episodes % 60 == 0
            return super().reset(**options)

    env, (changes, _) = Sticky(**SMALL), TYPICAL_MISTAKES["a wrong delete"]
    agent = planrl.PlanQ(env, env.model(**changes), seed=0).learn(2000)
    for _ in range(12):
        assert repairs(agent.learn(500)) == [("unlock", "wrong effect", "(not (key))")]
    assert env.episodes > 120
