"""Spatial skills, against value iteration on each world's own rule and against hand-made maps."""

import gymnasium
import numpy as np
import pytest

import planrl
from benchmarks.map_worlds import DOMAIN, EXIT, PROBLEM, Floor, errand, map_space
from planrl.agents.archive import read_archive, write_archive
from planrl.planning import Text
from tests.agents.planq.skills.rule_worlds import SIDES, SPECIAL, WALL, WORLDS, kind, plus, walk


def scene(seen):
    return seen["cells"], seen["position"], seen.get("pose")


def exits(seen, args):
    return seen["cells"] == EXIT


def errand_with(scene=scene, targets=exits):
    go = planrl.Spatial(scene, targets)
    return planrl.SymbolicModel(DOMAIN, PROBLEM, errand().label, abstraction={"go": go})


def play(agent, env, seed):
    """Return an episode's cost, and whether it terminated."""
    (observation, _), cost = env.reset(seed=seed), 0.0
    agent.reset()
    while True:
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
        cost -= reward
        if terminated or truncated:
            return cost, terminated


@pytest.fixture(scope="module")
def walker():
    return planrl.PlanQ(Floor(8), errand(), seed=0).learn(1_500)


@pytest.mark.parametrize("name", WORLDS)
def test_new_maps_cost_what_value_iteration_says(name):
    env = WORLDS[name]()
    # Chances take more steps to measure than rules take to find.
    agent = planrl.PlanQ(env, errand(), seed=0).learn(5_000 if name == "gusts" else 1_500)
    costs = []
    for seed in range(5):
        env.reset(seed=seed)
        costs.append(env.costs(agent))
    own, best = np.mean(costs, axis=0)
    assert own == pytest.approx(best, rel=0.03)


def test_the_report_gives_a_belt_by_the_cells_that_decide():
    lessons = planrl.PlanQ(WORLDS["belts"](), errand(), seed=0).learn(3_000).report().lessons
    # Action 0 goes along the row, and kind 3 carries down the column.
    carried = "action 0 moves by (1, 1) if the cell at (0, 1) is of kind 3, unless that cell is"
    assert f"{carried} of kind 1 or off the map; it costs 1" in lessons
    assert max(map(len, lessons)) < 300
    assert not any("sets the plan back" in lesson for lesson in lessons)


def test_a_pose_that_is_drawn_at_random_is_one_outcome():
    lessons = planrl.PlanQ(WORLDS["dizzy"](), errand(), seed=0).learn(500).report().lessons
    assert "by (1, 0) from pose 1 to a random one" in "".join(lessons)


def test_with_no_way_it_takes_no_action_that_is_known_to_be_fatal():
    env = WORLDS["tank"]()
    agent = planrl.PlanQ(env, errand(), seed=0).learn(1_000)
    env.cells[:] = SPECIAL
    env.cells[3, 3], env.cells[7, 7] = 0, EXIT
    # Among mines it can only turn.
    assert {agent.act(env.see(((3, 3), "east"))) for _ in range(30)} == {0, 1}


def test_a_larger_floor_costs_what_dijkstra_says(walker):
    env = Floor(40)
    moved = walker.transfer(env)
    for agent in (walker, moved):
        assert play(agent, env, seed=1) == (pytest.approx(env.least_cost), True)


def test_the_report_says_what_an_action_does(walker):
    (line,) = [line for line in walker.report().lessons if line.startswith("action 6 ")]
    assert line.startswith("action 6 moves by (1, 0), unless that cell is of kind 3 or off the map")
    assert "6 if that cell is of kind 2" in line
    assert "2 if that cell is of kind 1" in line
    assert "go: any action succeeds if it ends on a target" in str(walker.report())


def test_a_loaded_agent_knows_as_much(walker, tmp_path):
    walker.save(tmp_path / "agent")
    loaded = planrl.load(tmp_path / "agent", Floor(8), model=errand())
    assert loaded.report().lessons == walker.report().lessons
    env = Floor(8)
    assert play(loaded.learn(50), env, seed=2) == (pytest.approx(env.least_cost), True)


@pytest.mark.parametrize(("table", "column"), [(0, 0), (0, 2), (0, 3), (1, 0), (1, 1), (1, 3)])
def test_an_index_out_of_range_is_a_damaged_file(walker, tmp_path, table, column):
    walker.save(tmp_path / "agent")
    header, arrays = read_archive(tmp_path / "agent", "agent")
    changed = {name: array.copy() for name, array in arrays._arrays.items()}
    changed[f"table{table}/events"][0, column] = 2**62
    write_archive(tmp_path / "agent", "agent", header, changed)
    with pytest.raises(planrl.InputError, match="damaged"):
        planrl.load(tmp_path / "agent", Floor(8), model=errand())


def test_a_group_pools_what_its_agents_learn():
    def make_agent(rank):
        return planrl.PlanQ(Floor(8), errand(), seed=0, rank=rank)

    agent, env = planrl.train_group(make_agent, 300, agents=4).agent, Floor(20)
    assert agent.parameters()[0].others[:, 0].sum() > 600
    assert play(agent, env, seed=3) == (pytest.approx(env.least_cost), True)


def test_with_no_target_in_sight_it_looks_around():
    def in_sight(seen, args):
        cells = np.argwhere(seen["cells"] == EXIT)
        return [cell for cell in cells if abs(cell - seen["position"]).max() <= 1]

    agent = planrl.PlanQ(Floor(6), errand_with(targets=in_sight), seed=0).learn(1_500)
    assert all(play(agent, Floor(6), seed)[1] for seed in range(10))


class Quarry(gymnasium.Env):
    """A wall of rock lies before the exit. Action 4 breaks the rock that the agent faces."""

    observation_space, action_space = map_space((5, 5)), gymnasium.spaces.Discrete(5)
    ROCK = 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells, self.facing, self.stones, self.steps = np.zeros((5, 5), int), 0, 0, 0
        self.cells[:, 1:4], self.cells[self.np_random.integers(5), 4] = self.ROCK, EXIT
        self.position = int(self.np_random.integers(5)), 0
        self.row = np.argwhere(self.cells == EXIT)[0, 0]
        return self.see(), {}

    def step(self, action):
        ahead, self.steps = plus(self.position, SIDES[self.facing]), self.steps + 1
        if action < 4:
            self.facing, solid = action, np.where(self.cells == self.ROCK, WALL, self.cells)
            self.position = walk(solid, self.position, SIDES[action])
        elif kind(self.cells, ahead) == self.ROCK:
            self.cells[ahead], self.stones = 0, self.stones + 1
        return self.see(), -1.0, bool(self.cells[self.position] == EXIT), self.steps == 100, {}

    def see(self):
        return {
            "cells": self.cells,
            "position": self.position,
            "pose": self.facing,
            "stones": self.stones,
        }


def quarry_model(**skills):
    domain = """(define (domain quarry) (:predicates (arrived) (has-stone)) (:functions (stones))
        (:action dig :parameters () :precondition (and) :effect (increase (stones) 1))
        (:action go :parameters () :precondition (>= (stones) 1) :effect (arrived)))"""
    return planrl.SymbolicModel(
        Text("quarry", domain),
        label=lambda seen: {("=", ("stones",), seen["stones"]), *errand().label(seen)},
        goal=lambda seen: {("arrived",)},
        abstraction={
            "dig": planrl.Spatial(scene, lambda seen, args: seen["cells"] == Quarry.ROCK),
            "go": planrl.Spatial(scene, exits),
        }
        | skills,
    )


def test_it_digs_through_what_another_operator_clears():
    env = Quarry()
    agent = planrl.PlanQ(env, quarry_model(), seed=0).learn(1_500)
    assert "dig: success turns a target of kind 2 into 0" in agent.report().lessons
    for seed in range(5):
        rows = abs(env.reset(seed=seed)[0]["position"][0] - env.row)
        # Three blows and four steps lead across, and then it is down the far side.
        assert play(agent, env, seed) == (3 + 4 + rows, True)


class Seam(Quarry):
    """A rock yields a stone at each blow, and stays."""

    def step(self, action):
        cells = self.cells.copy()
        _, *outcome = super().step(action)
        self.cells = cells
        return self.see(), *outcome


def test_an_action_that_keeps_succeeding_in_place_is_not_given_up():
    env, model = Seam(), quarry_model()
    model.goal = lambda seen: {(">=", ("stones",), seen["stones"] + 1)}
    agent = planrl.PlanQ(env, model, seed=0).learn(300)
    play(agent, env, seed=0)
    # It starts facing a rock, so each of the 100 steps can be a blow.
    assert env.stones == 100


def test_a_certain_move_that_twice_does_nothing_is_given_up(walker):
    cells = np.zeros((8, 8), int)
    cells[4, 7] = EXIT
    walker.reset()
    moves = [Floor.MOVES[walker.act({"cells": cells, "position": (4, 0)})] for _ in range(3)]
    assert moves[:2] == [(0, 1)] * 2
    assert moves[2] in ((-1, 1), (1, 1))


class Chase(gymnasium.Env):
    """The exit is a mouse, which takes a random step after every other of the agent's."""

    observation_space, action_space = map_space((7, 7)), gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.mouse, self.steps = (0, 0), (5, 5), 0
        return self.see(), {}

    def step(self, action):
        floor, self.steps = np.zeros((7, 7), int), self.steps + 1
        self.position = walk(floor, self.position, SIDES[action])
        if self.position != self.mouse and self.steps % 2:
            self.mouse = walk(floor, self.mouse, SIDES[self.np_random.integers(4)])
        return self.see(), -1.0, self.position == self.mouse, self.steps == 100, {}

    def see(self):
        cells = np.zeros((7, 7), int)
        cells[self.mouse] = EXIT
        return {"cells": cells, "position": self.position}


def test_it_follows_a_target_that_moves():
    agent = planrl.PlanQ(Chase(), errand(), seed=0).learn(600)
    # The gap of 10 closes by at least 1 in every 2 steps.
    assert max(play(agent, Chase(), seed)[0] for seed in range(10)) <= 20


@pytest.mark.parametrize(
    "targets",
    [
        lambda seen, args: np.argwhere(seen["cells"] == EXIT),
        lambda seen, args: {tuple(cell) for cell in np.argwhere(seen["cells"] == EXIT)},
        lambda seen, args: zip(*np.nonzero(seen["cells"] == EXIT), strict=True),
        lambda seen, args: np.argwhere(seen["cells"] == EXIT)[0].astype(np.float32),
    ],
)
def test_any_way_of_writing_cells_gives_the_same_policy(walker, targets):
    def floats(seen):
        return seen["cells"].astype(np.float32).tolist(), list(seen["position"]), None

    env = Floor(8)
    agent = walker.transfer(env, errand_with(floats, targets))
    assert play(agent, env, seed=4) == (pytest.approx(env.least_cost), True)


CELLS = np.zeros((8, 8), int)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((CELLS, (0, 0)), r"\(cells, position, pose\), found \("),
        (
            (CELLS + 0.5, (0, 0), None),
            r"whole numbers, found an array of float64 with shape \(8, 8\)",
        ),
        (([[0, 0], [0]], (0, 0), None), r"whole numbers, found \[\[0, 0\], \[0\]\]"),
        ((CELLS[None, None], (0, 0, 0, 0), None), r"1 to 3 dimensions .* found \(1, 1, 8, 8\)"),
        ((CELLS + 2**62, (0, 0), None), f"found {2**62}"),
        ((CELLS, (0, -1), None), r"on its map of shape \(8, 8\), found \(0, -1\)"),
        ((CELLS, 3, None), "a position of 2 whole numbers, found 3"),
        ((CELLS, (0, 0), 0.25), "a pose that recurs, .* found 0.25"),
    ],
)
def test_a_bad_scene_is_named_with_its_value(answer, message):
    def my_scene(seen):
        return answer

    with pytest.raises(planrl.InputError, match=f"the scene function my_scene must .*{message}"):
        planrl.PlanQ(Floor(8), errand_with(my_scene), seed=0).learn(5)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "found None"),
        ("exit", "found 'exit'"),
        ([(1, 2, 3)], r"each 2 whole numbers, .* found \[\(1, 2, 3\)\]"),
        ([(1, 1), (8, 0)], r"on the map of shape \(8, 8\), found \(8, 0\)"),
        (np.where(np.eye(2)), "not np.where's tuple"),
        (np.ones((2, 2), bool), r"a mask of shape \(8, 8\)"),
    ],
)
def test_bad_targets_are_named_with_their_value(answer, message):
    def my_targets(seen, args):
        return answer

    with pytest.raises(planrl.InputError, match=rf"my_targets of \(go\) must .*{message}"):
        planrl.PlanQ(Floor(8), errand_with(targets=my_targets), seed=0).learn(5)


def test_maps_must_keep_their_dimensions(walker):
    cube = errand_with(lambda seen: (seen["cells"][None], (0, *seen["position"]), None))
    with pytest.raises(planrl.InputError, match="2 dimensions, as before"):
        walker.transfer(Floor(8), cube).learn(1)


class Gallery(gymnasium.Env):
    """Actions 0 to 3 walk. Actions 4 to 7 shoot the same ways, and hit at exactly one range."""

    observation_space, action_space = map_space((7, 7)), gymnasium.spaces.Discrete(8)

    def __init__(self, reach):
        self.reach = reach

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.mark = (divmod(int(n), 7) for n in self.np_random.permutation(49)[:2])
        self.cells, self.steps, self.is_hit = np.zeros((7, 7), int), 0, False
        self.cells[self.mark] = WALL
        return self.see(), {}

    def step(self, action):
        if action < 4:
            self.position = walk(self.cells, self.position, SIDES[action])
        else:
            self.is_hit = plus(self.position, self.reach * np.array(SIDES[action - 4])) == self.mark
        self.steps += 1
        return self.see(), -1.0, self.is_hit, self.steps == 60, {}

    def see(self):
        return {"cells": self.cells, "position": self.position, "hit": self.is_hit}


@pytest.mark.parametrize("reach", [1, 2])
def test_each_direction_may_have_its_own_action(reach):
    go = planrl.Spatial(scene, lambda seen, args: seen["cells"] == WALL)
    model = planrl.SymbolicModel(
        DOMAIN, PROBLEM, lambda seen: {("arrived",): seen["hit"]}, abstraction={"go": go}
    )
    agent = planrl.PlanQ(Gallery(reach), model, seed=1).learn(3_000)
    # No cell is more than 12 steps from a mark.
    assert max(play(agent, Gallery(reach), seed)[0] for seed in range(20)) <= 14


class Portal(gymnasium.Env):
    """A corridor whose cell 5 throws the agent to cell 65, past a wall, and near the exit."""

    observation_space, action_space = map_space((70,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.cells, self.position, self.steps = np.zeros(70, int), (1,), 0
        self.cells[[5, 6, 63, 68]] = 2, WALL, WALL, EXIT
        return {"cells": self.cells, "position": self.position}, {}

    def step(self, action):
        self.position, self.steps = (
            walk(self.cells, self.position, (2 * action - 1,)),
            self.steps + 1,
        )
        self.position = (65,) if self.position == (5,) else self.position
        seen = {"cells": self.cells, "position": self.position}
        return seen, -1.0, self.position == (68,), self.steps == 50, {}


def portal_model(scene_of_go=scene):
    domain = """(define (domain portal) (:predicates (arrived) (across))
        (:action jump :parameters () :precondition (and) :effect (across))
        (:action go :parameters () :precondition (across) :effect (arrived)))"""
    return planrl.SymbolicModel(
        Text("portal", domain),
        label=lambda seen: {
            ("across",): seen["position"] > (6,),
            ("arrived",): seen["position"] == (68,),
        },
        goal=lambda seen: {("arrived",)},
        abstraction={
            "jump": planrl.Spatial(scene, lambda seen, args: [5]),
            "go": planrl.Spatial(scene_of_go, exits),
        },
    )


def test_a_teleporter_is_an_operator_of_its_own():
    agent = planrl.PlanQ(Portal(), portal_model(), seed=0).learn(500)
    assert play(agent, Portal(), seed=0) == (4 + 3, True)
    assert "ends the episode" not in str(agent.report())
    with pytest.raises(planrl.InputError, match="spatial, shared with jump, found spatial"):
        agent.transfer(Portal(), portal_model(lambda seen: scene(seen)))


def test_the_report_gives_the_chance_of_a_bump_without_the_steps_that_arrive():
    class Buttons(Gallery):
        action_space = gymnasium.spaces.Discrete(4)

        def step(self, action):
            self.is_hit = plus(self.position, SIDES[action]) == self.mark
            return super().step(action)

    go = planrl.Spatial(scene, lambda seen, args: seen["cells"] == WALL)
    model = planrl.SymbolicModel(
        DOMAIN, PROBLEM, lambda seen: {("arrived",): seen["hit"]}, abstraction={"go": go}
    )
    lessons = planrl.PlanQ(Buttons(1), model, seed=0).learn(1_500).report().lessons
    rules = [line for line in lessons if "succeeds" in line]
    assert len(rules) == 4
    assert all("succeeds if it does not move" in line for line in rules)


class Village(gymnasium.Env):
    """Actions 0 to 3 walk, and `rule(facts, position, action)` gives the facts after a step."""

    action_space = gymnasium.spaces.Discrete(5)

    def __init__(self, cells, start, rule):
        self.cells, self.start, self.rule = np.array(cells), start, rule
        self.observation_space = map_space(self.cells.shape)

    def reset(self, *, seed=None, options=None):
        self.position, self.facts, self.steps = self.start, frozenset(), 0
        return self.see(), {}

    def step(self, action):
        if action < 4:
            self.position = walk(self.cells, self.position, SIDES[action])
        self.facts = frozenset(self.rule(self.facts, self.position, action))
        self.steps += 1
        return self.see(), -1.0, "done" in self.facts, self.steps == 100, {}

    def see(self):
        return {"cells": self.cells, "position": self.position, "facts": self.facts}

    def cost_after_learning(self, actions, **targets):
        domain = f"(define (domain village) (:predicates (a) (b) (done)) {actions})"
        model = planrl.SymbolicModel(
            Text("village", domain),
            label=lambda seen: {(fact,) for fact in seen["facts"]},
            goal=lambda seen: {("done",)},
            abstraction={
                name: planrl.Spatial(scene, cells if callable(cells) else lambda *_, c=cells: c)
                for name, cells in targets.items()
            },
        )
        self.agent = planrl.PlanQ(self, model, seed=0).learn(3_000)
        return play(self.agent, self, seed=0)[0]


FETCH_AND_FINISH = "(:action fetch :effect (a)) (:action finish :precondition (a) :effect (done))"


def fetch_and_finish(sources, end):
    def rule(facts, position, action):
        if action == 4 and position in sources:
            return facts | {"a"}
        return facts | {"done"} if action == 4 and position == end and "a" in facts else facts

    return rule


def test_errands_are_ordered_by_where_each_one_ends():
    def rule(facts, position, action):
        found = {(0, 3): "a", (0, 0): "b", (0, 6): "done" * (facts >= {"a", "b"})}.get(position)
        return facts | {found} if found and action == 4 else facts

    actions = """(:action near :effect (a)) (:action far :effect (b))
        (:action finish :precondition (and (a) (b)) :effect (done))"""
    village = Village(np.zeros((2, 7), int), (0, 2), rule)
    # The nearer errand is on the way from the other. To do it first would take 10 + 3 steps.
    assert village.cost_after_learning(actions, near=[(0, 3)], far=[(0, 0)], finish=[(0, 6)]) == 11


def test_of_several_targets_it_takes_the_best_for_what_follows():
    sources = [(0, 0), (0, 5)]
    village = Village(np.zeros((2, 7), int), (0, 1), fetch_and_finish(sources, (0, 6)))
    assert village.cost_after_learning(FETCH_AND_FINISH, fetch=sources, finish=[(0, 6)]) == 5 + 2


def test_targets_need_only_be_known_once_the_operator_applies():
    def end(seen, args):
        return {frozenset("a"): [(0, 6)]}[seen["facts"]]

    village = Village(np.zeros((2, 7), int), (0, 1), fetch_and_finish([(0, 0)], (0, 6)))
    assert village.cost_after_learning(FETCH_AND_FINISH, fetch=[(0, 0)], finish=end) == 7 + 2


def test_it_walks_round_the_target_of_an_operator_that_would_undo_the_plan():
    def rule(facts, position, action):
        if position == (0, 3) and "a" in facts:
            return facts - {"a"} | {"b"}
        return fetch_and_finish([(0, 0)], (0, 6))(facts, position, action)

    actions = FETCH_AND_FINISH + "(:action trade :precondition (a) :effect (and (b) (not (a))))"
    village = Village(np.zeros((2, 7), int), (0, 1), rule)
    cost = village.cost_after_learning(actions, fetch=[(0, 0)], finish=[(0, 6)], trade=[(0, 3)])
    assert cost == 7 + 2 + 2
    assert "sets the plan back" not in str(village.agent.report())


def test_it_walks_round_a_kind_of_cell_that_sets_the_plan_back():
    def rule(facts, position, action):
        return (
            () if cells[position] else fetch_and_finish([(0, 0)], (0, 6))(facts, position, action)
        )

    cells = np.zeros((2, 7), int)
    cells[0, 3] = 7
    village = Village(cells, (0, 1), rule)
    assert village.cost_after_learning(FETCH_AND_FINISH, fetch=[(0, 0)], finish=[(0, 6)]) == 11
    assert "steps if that cell is of kind 7" in str(village.agent.report())


def test_a_dead_end_is_a_death_though_the_episode_goes_on():
    def rule(facts, position, action):
        return facts or ({"b"} if cells[position] else {"done"} if position == (0, 4) else ())

    cells = np.zeros((3, 5), int)
    cells[:2, 2] = 7
    village = Village(cells, (0, 0), rule)
    actions = "(:action go :precondition (not (b)) :effect (done))"
    assert village.cost_after_learning(actions, go=[(0, 4)]) == 4 + 2 + 2
