"""Selecting variables: what agents keep and learn."""

import collections
import re

import gymnasium
import numpy as np
import pytest

import planrl
from benchmarks import planq_variables as worlds
from benchmarks.random_tasks.families import errands
from benchmarks.random_tasks.task import TaskEnv
from planrl.agents.planq.skills.select import locator
from planrl.agents.planq.skills.select.flattening import flatten, names_of
from planrl.agents.planq.skills.table.experience import TARGET, rows_of
from planrl.agents.saving import restore, snapshot
from planrl.experiments.regions import RegionSetup
from planrl.planning import Text
from tests.agents.planq.test_saving import assert_same

THREE = "noise", "clock", "constant"
CELL = "observation[0]", "observation[1]"


def learned(world, steps, model=None, **settings):
    return planrl.PlanQ(world, model or world.model(), seed=0, **settings).learn(steps)


def kept(agent, name="go"):
    return agent.report().operators[name].variables


def test_nested_values_are_flattened_and_named():
    pose = collections.namedtuple("Pose", "x y")(3, 4.0)
    seen = {"pose": pose, "grid": np.array([[1], [2]], np.uint8), "task": ("go", 2**60 + 1)}
    names = ["['grid'][0, 0]", "['grid'][1, 0]", "['pose'].x", "['pose'].y", "['task'][0]"]
    assert names_of(seen, "") == [*names, "['task'][1]"]
    assert np.delete(flatten(seen), 4).tolist() == [1, 2, 3, 4, 2**60 + 1]
    assert flatten((0.0, 0.5)).tolist() == flatten(np.float32([-0.0, 0.5])).tolist()
    assert len({flatten(each)[0] for each in ("go", "stay", 0.5, 0.25, 0)}) == 5


def test_a_pixel_changes_the_one_variable_that_names_it():
    image = np.zeros((32, 32, 3), np.uint8)
    before, image.flat[1000] = flatten(image), 1
    (changed,) = np.flatnonzero(flatten(image) != before)
    run = re.fullmatch(r"image.flat\[(\d+):(\d+)\]", names_of(image, "image")[changed])
    assert int(run[1]) <= 1000 < int(run[2])


@pytest.mark.parametrize(
    ("world", "steps", "variables"),
    [
        (worlds.Taxi(THREE), 4000, {"fetch": ("?stand", *CELL), "deliver": ("?stand", *CELL)}),
        (worlds.Office(), 2000, {"walk": ("?to", *CELL)}),
        (worlds.Lever(("echo", "blur")), 2000, {"go": (*CELL, "observation[2]")}),
        (worlds.Crossing(THREE), 4000, {"go": (*CELL, "observation[2]")}),
        (worlds.Switches(THREE), 1000, {"go": (*CELL, "observation[2]")}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_operators_keep_what_matters_and_become_optimal(world, steps, variables):
    agent = learned(world, steps)
    assert {name: kept(agent, name) for name in variables} == variables
    # Only the crossing is random. Ignoring its light would lose 4 an episode.
    assert world.shortfall(agent) <= 0.3 * isinstance(world, worlds.Crossing)
    for name, names in variables.items():
        assert f"{name} keeps {', '.join(names)}" in str(agent.report())


def test_a_key_is_not_lost_among_the_slips():
    world = worlds.KeyDoor(slip=0.2)
    agent = learned(world, 4000)
    assert kept(agent) == (*CELL, "observation[2]", "observation[3]")
    assert world.shortfall(agent, 2) < 2


def test_two_variables_that_matter_only_together_stay_kept():
    agent = learned(worlds.TwoLights(), 2500)
    for _ in range(5):
        assert kept(agent.learn(300)) == (*CELL, "observation[2]", "observation[3]")


def test_bits_that_drift_are_left_out_and_one_that_matters_in_one_place_is_kept():
    world = worlds.Kitchen()
    agent = learned(world, 3000)
    cell = "observation['cell'][0]", "observation['cell'][1]"
    assert (kept(agent, "fetch"), kept(agent, "serve")) == (cell, (*cell, "observation['hatch']"))
    assert world.shortfall(agent, 1) < 1


def test_a_lever_that_is_pulled_in_the_first_step_is_kept_until_it_could_have_mattered():
    class Pulled(worlds.Lever):
        def _moved(self, state, move):
            return super()._moved((*state[:2], 1), move)

    assert kept(learned(Pulled(), 40)) == (*CELL, "observation[2]")


def test_each_argument_has_its_own_variables():
    """One table over all three parcels has 3 x 16 x 64 x 5 actions to try, and more."""
    world = worlds.Parcels()
    assert world.shortfall(learned(world, 3000)) == 0


def test_a_picture_is_learned_beside_text_and_noise():
    world = worlds.Picture(THREE)
    agent = learned(world, 1200)
    assert world.shortfall(agent) == 0
    assert all(name.startswith("observation['image']") for name in kept(agent))


class Lamps(gymnasium.Env):
    """Two of ten lamps are out. A switch lights its lamp 7 times in 10, and any other action
    changes one of ten dials, which matter to nothing."""

    action_space = gymnasium.spaces.Discrete(40)
    observation_space = gymnasium.spaces.MultiDiscrete([4] * 20)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.append(np.ones(10, int), self.np_random.integers(4, size=10))
        self.state[self.np_random.permutation(10)[:2]] = 0
        return self.state.copy(), {}

    def step(self, action):
        verb, index = divmod(int(action), 10)
        if verb:
            self.state[10 + index] = verb
        elif self.np_random.random() < 0.7:
            self.state[index] = 1
        return self.state.copy(), -1.0, bool(self.state[:10].all()), False, {}


def test_controlled_variables_with_too_many_states_to_try_are_left_out():
    lamps = [f"lamp{index}" for index in range(10)]
    domain = """(define (domain d) (:predicates (lit ?lamp))
      (:action go :parameters (?lamp) :precondition (not (lit ?lamp)) :effect (lit ?lamp)))"""
    problem = f"""(define (problem p) (:domain d) (:objects {" ".join(lamps)}) (:init)
      (:goal (and {" ".join(f"(lit {lamp})" for lamp in lamps)})))"""

    def label(state):
        return {("lit", lamp) for lamp, is_lit in zip(lamps, state, strict=False) if is_lit}

    model = planrl.SymbolicModel(Text("domain", domain), Text("problem", problem), label)
    agent = learned(gymnasium.wrappers.TimeLimit(Lamps(), 100), 1000, model)
    assert kept(agent) == ("?lamp",)
    # Two lamps take 2 / 0.7 = 2.9 steps on average.
    assert planrl.evaluate(agent, episodes=30, max_steps=30).lengths.mean() < 3.5


def door_model(view):
    return worlds.worlds.reach_model(lambda seen: seen[:2] == (0, 6), view)


def door_view(seen, args):
    return {"cell": seen[:2], "key": seen[2], "door": "open" if seen[3] else "shut", "n": seen[4]}


def test_select_chooses_from_a_view_and_a_plain_view_is_used_as_given():
    world = worlds.KeyDoor(("noise",))
    agent = learned(world, 1500, door_model(planrl.Select(door_view)))
    assert kept(agent) == ("view['cell'][0]", "view['cell'][1]", "view['door']", "view['key']")
    assert world.shortfall(agent) == 0
    plain = learned(world, 300, door_model(lambda seen, args: seen))
    assert kept(plain) is None
    with pytest.raises(planrl.InputError, match="abstraction of go"):
        agent.transfer(world, plain.model)


def test_the_thesis_learners_keep_every_variable():
    world, whole = worlds.KeyDoor(("noise",)), lambda seen, args: seen
    agents = [
        learned(world, 300, door_model(v), classic=True) for v in (whole, planrl.Select(whole))
    ]
    assert np.array_equal(*(agent.knowledge()[0].weights for agent in agents))
    assert kept(RegionSetup(2, abstraction=False).make_agent(0).learn(50), "north") is None


@pytest.mark.parametrize(("view", "message"), [(3, "Select needs a function"), (print, "not None")])
def test_a_faulty_select_is_named(view, message):
    with pytest.raises(planrl.InputError, match=message):
        learned(worlds.KeyDoor(), 5, door_model(planrl.Select(view)))


def test_the_report_names_a_continuous_variable_that_was_left_out():
    env = gymnasium.wrappers.TimeAwareObservation(gymnasium.make("CartPole-v1"))
    view = planrl.Select(lambda seen, args: {"spin": seen[3], "leaning": seen[3] > 0})
    report = learned(env, 500, worlds.worlds.reach_model(lambda seen: False, view)).report()
    assert report.operators["go"].continuous == ("view['spin']",)
    assert "leaves out the continuous view['spin']" in str(report)


def reset(state, parameters, rng):
    state[0], state[1], state[2] = 0, planrl.integer(rng, 50), 0.25


def step(state, action, parameters, rng):
    state[0] = max(0, state[0] + 2 * action - 1) if planrl.integer(rng, 5) else state[0]
    state[2] = planrl.integer(rng, 1000) / 1000
    return -1.0, state[0] == 12


def label(state, parameters, out):
    out[0] = 0
    return int(state[0] == 12)


def reversed_view(state, parameters, schema, args, out):
    out[0], out[1] = state[1], state[0]
    return 2


def corridor(rank=0, abstraction=None):
    """A compiled corridor that slips, beside a constant and a random fraction."""
    env = planrl.CompiledEnv(reset, step, gymnasium.spaces.Box(0, 50, (3,)), actions=2)
    domain = Text("d", "(define (domain d) (:predicates (out)) (:action go :effect (out)))")
    problem = Text("p", "(define (problem p) (:domain d) (:init) (:goal (out)))")
    model = planrl.CompiledModel(domain, problem, [("out",)], label, abstraction=abstraction)
    return planrl.PlanQ(env, model, seed=0, rank=rank)


def goes_right(agent):
    return all(agent.act([cell, 49, 0.1234]) == 1 for cell in range(12))


def test_a_compiled_view_is_selected_from():
    agent = corridor(abstraction=planrl.Select(reversed_view)).learn(1000)
    assert kept(agent) == ("view[1]",)
    assert goes_right(agent)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    unbroken, resumed = corridor().learn(1500), corridor()
    for steps in (0, 1, 16, 83, 400, 1000):
        resumed.learn(steps, total=1500).save(tmp_path / "agent")
        resumed = planrl.load(tmp_path / "agent", resumed.env, model=resumed.model)
    assert_same(unbroken, resumed)
    assert kept(resumed) == ("observation[0]",)
    assert goes_right(resumed)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("memory/skill0/select/roles", 9),
        ("memory/skill0/select/probes", -1),
        ("resume/skill0/fine/following", 10**6),
        ("table0/own", -1),
    ],
)
def test_a_damaged_selection_is_refused(name, value):
    header, arrays = snapshot(corridor().learn(200))
    arrays[name] = np.full_like(arrays[name], value)
    with pytest.raises(planrl.InputError, match="out of range"):
        restore(corridor(), header, arrays)


def test_the_experience_stops_growing_and_learning_goes_on(monkeypatch):
    monkeypatch.setattr(locator, "MAX_ROWS", 2000)
    agent = corridor().learn(30_000)
    steps, entries, handovers, _, pieces = agent.knowledge()[:5]
    # The 12 cells then need at most 3 outcomes for each of 2 actions, and an entry.
    assert 2000 <= len(steps) + len(entries) + len(handovers) + len(pieces) < 2100
    assert steps.own[: len(steps), 0].sum() == 30_000
    assert kept(agent) == ("observation[0]",)
    assert goes_right(agent)


@pytest.mark.parametrize("family", [errands.Sites, errands.Touch])
def test_bits_that_repeat_the_label_are_left_out(family):
    """Each operator is a cell of a grid, and the observation is the position and every atom."""
    task = family.generate(5)
    agent = learned(TaskEnv(task), 10_000, task.model("select"))
    # An operator that has hardly ever succeeded keeps all that actions control.
    planned = {step.strip("()") for step in agent.plan(np.array(task.starts[0]))}
    assert len(planned) > 1
    assert {kept(agent, name) for name in planned} == {CELL}


def test_steps_whose_next_values_have_yet_to_arrive_are_not_taken_for_dead_ends():
    agent = corridor().learn(1000)
    before, steps = agent.costs()["(go)"], agent.knowledge()[0]
    events, amounts = rows_of(steps)
    events[:, TARGET] = 123_456_789
    steps.add_others(events, amounts)
    agent.on_merged()
    assert agent.costs()["(go)"] == before


@pytest.mark.parametrize(
    "sharing", [{"method": "visit-count"}, {"method": "selective", "message_size": 40}]
)
def test_a_group_learns_what_no_member_has_the_steps_for(sharing):
    def make(rank):
        world = worlds.Taxi(THREE)
        return planrl.PlanQ(world, world.model(), seed=1, rank=rank)

    agent = planrl.train_group(make, 1000, agents=4, period=25, **sharing).agent
    assert agent.steps == 1000
    assert kept(agent, "deliver") == ("?stand", *CELL)
    assert worlds.Taxi(THREE).shortfall(agent) < 1
