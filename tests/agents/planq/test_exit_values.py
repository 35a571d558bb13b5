"""Every way out of an operator is worth the cost-to-go from where it leads."""

import cProfile

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import planrl
from benchmarks.random_tasks.families import DEFAULT_FAMILIES, FAMILIES
from benchmarks.random_tasks.scoring import numbered_tasks, score
from planrl.planning import Text
from tests.agents.planq.format_2_tasks import orchard_labelled
from tests.agents.planq.worlds import Story, atoms, named_skills, simple_model

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))


def moved(cell, action, shape):
    (row, column), (down, right) = cell, MOVES[action]
    return min(max(row + down, 0), shape[0] - 1), min(max(column + right, 0), shape[1] - 1)


class Hall(gymnasium.Env):
    """A slippery hall. Row 0 is a porch, which is open to it all along. No cell is dangerous."""

    SHAPE, START, EXIT, SLIP = (6, 8), (1, 0), (1, 7), 0.2
    observation_space = gymnasium.spaces.MultiDiscrete(SHAPE)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.START
        return np.array(self.cell), {}

    def step(self, action):
        if self.np_random.random() < self.SLIP:
            action = self.np_random.integers(4)
        self.cell = moved(self.cell, action, self.SHAPE)
        return np.array(self.cell), -1.0, self.cell == self.EXIT, False, {}

    def label(self, cell):
        return {("at", "exit" if tuple(cell) == self.EXIT else "hall" if cell[0] else "porch")}

    def fewest_expected_steps(self):
        steps = np.zeros(self.SHAPE)
        for _ in range(100):
            for cell in set(np.ndindex(self.SHAPE)) - {self.EXIT}:
                after = [steps[moved(cell, action, self.SHAPE)] for action in range(4)]
                steps[cell] = 1 + (1 - self.SLIP) * min(after) + self.SLIP * sum(after) / 4
        return steps[self.START]


@pytest.mark.parametrize("seed", range(3))
def test_a_slip_into_the_next_room_costs_only_the_way_back(seed):
    hall = Hall()
    model = simple_model(
        """(:constants hall porch exit)
        (:action walk :parameters (?a ?b) :precondition (and (at ?a) (way ?a ?b))
          :effect (and (at ?b) (not (at ?a))))""",
        hall.label,
        goal="(at exit)",
        predicates="(at ?r) (way ?a ?b)",
        init="(way hall porch) (way porch hall) (way hall exit) (way porch exit)",
    )
    agent = planrl.PlanQ(TimeLimit(hall, 200), model, seed=seed).learn(10_000)
    assert planrl.evaluate(agent, episodes=500).mean_length <= 1.05 * hall.fewest_expected_steps()


class Market(gymnasium.Env):
    """An observation is (wood, coins), and the goal is one of each: chop, sell and chop again."""

    BUY, SELL, CHOP = range(3)
    observation_space = gymnasium.spaces.MultiDiscrete([2, 2])
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 0, 0
        return np.array(self.stock), {}

    def step(self, action):
        if action == self.CHOP:
            self.stock = 1, self.stock[1]
        elif (action, self.stock) in ((self.BUY, (0, 1)), (self.SELL, (1, 0))):
            self.stock = self.stock[::-1]
        return np.array(self.stock), -1.0, self.stock == (1, 1), False, {}


@pytest.mark.parametrize("seed", range(5))
def test_a_skill_does_not_get_its_effect_by_an_action_that_undoes_the_plan(seed):
    # Buying gives wood just as chopping does, but it spends the coin that the goal needs.
    domain = """(define (domain market) (:functions (wood) (coins))
        (:action buy :precondition (and (>= (coins) 1) (< (wood) 1))
          :effect (and (increase (wood) 1) (decrease (coins) 1)))
        (:action sell :precondition (and (>= (wood) 1) (< (coins) 1))
          :effect (and (increase (coins) 1) (decrease (wood) 1)))
        (:action chop :precondition (< (wood) 1) :effect (increase (wood) 1)))"""
    problem = """(define (problem both) (:domain market) (:init (= (wood) 0) (= (coins) 0))
        (:goal (and (>= (wood) 1) (>= (coins) 1))))"""
    model = planrl.SymbolicModel(
        Text("d.pddl", domain),
        Text("p.pddl", problem),
        lambda stock: {("=", ("wood",), stock[0]), ("=", ("coins",), stock[1])},
    )
    agent = planrl.PlanQ(TimeLimit(Market(), 60), model, seed=seed).learn(5000)
    assert planrl.evaluate(agent, episodes=5).lengths.tolist() == [3] * 5


def sawmill_agent(planks):
    """Return an agent that has begun a plan of three steps for each plank."""

    def rules(state, action, rng):
        if action == "chop":
            state["wood"] += 1
        elif state["wood"] >= 2:
            state.update(wood=state["wood"] - 2, planks=state["planks"] + 1)

    domain = """(define (domain mill) (:functions (wood) (planks))
        (:action chop :effect (increase (wood) 1))
        (:action saw :precondition (>= (wood) 2)
          :effect (and (decrease (wood) 2) (increase (planks) 1))))"""
    model = planrl.SymbolicModel(
        Text("d.pddl", domain),
        label=lambda state: {("=", (name,), number) for name, number in state.items()},
        goal=lambda state: {(">=", ("planks",), planks)},
        skills=named_skills("chop", "saw"),
    )
    env = Story({"wood": 0, "planks": 0}, rules, lambda state: state["planks"] >= planks, None)
    return planrl.PlanQ(env, model, seed=0).learn(50)


def test_steps_that_go_as_planned_need_no_new_plan():
    agent = sawmill_agent(3000)
    plans = agent.planning.plans
    assert agent.learn(1000).planning.plans == plans > 0


def test_the_work_of_a_step_does_not_grow_with_the_length_of_a_numeric_plan():
    def function_calls(planks):
        agent = sawmill_agent(planks)
        with cProfile.Profile() as profile:
            agent.learn(200)
        return sum(entry.callcount for entry in profile.getstats())

    # The first run may compile kernels, which takes many calls.
    function_calls(100)
    assert function_calls(3000) < 4 * function_calls(100)


class Field(gymnasium.Env):
    """The episode goes on after a step on a forbidden cell, but the reward is lost for good."""

    FORBIDDEN = np.array([[0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 1, 0, 0]])
    START, TARGET = (2, 0), (2, 4)
    observation_space = gymnasium.spaces.MultiDiscrete([3, 5, 2])
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.trespassed = self.START, 0
        return (*self.cell, 0), {}

    def step(self, action):
        self.cell = moved(self.cell, action, self.FORBIDDEN.shape)
        self.trespassed |= int(self.FORBIDDEN[self.cell])
        arrived = self.cell == self.TARGET
        reward = float(arrived and not self.trespassed)
        return (*self.cell, self.trespassed), reward, arrived, False, {}


FIELD_SKILLS = {
    "table": lambda seen, args: seen[:2],
    "spatial": planrl.Spatial(
        lambda seen: (Field.FORBIDDEN, seen[:2], None), lambda seen, args: [Field.TARGET]
    ),
}


@pytest.mark.parametrize("skill", FIELD_SKILLS)
def test_a_skill_walks_round_cells_that_break_its_precondition(skill):
    domain = """(define (domain field) (:predicates (there) (safe))
        (:action go :precondition (safe) :effect (there)))"""
    model = planrl.SymbolicModel(
        Text("d.pddl", domain),
        label=lambda seen: atoms(there=seen[:2] == Field.TARGET, safe=not seen[2]),
        goal=lambda seen: {("there",), ("safe",)},
        abstraction={"go": FIELD_SKILLS[skill]},
    )
    agent = planrl.PlanQ(TimeLimit(Field(), 50), model, seed=0).learn(5000)
    assert planrl.evaluate(agent, episodes=10).mean_return == 1


SHOPS = {"eggs": (3, 3), "flour": (5, 2), "cake": (2, 3)}


class Village(gymnasium.Env):
    """An observation is a cell and a bit for each shop. Action 4 buys, and a cake comes last."""

    SHAPE, STARTS = (6, 4), ((1, 0), (5, 0), (4, 2), (1, 1))
    observation_space = gymnasium.spaces.MultiDiscrete([*SHAPE, 2, 2, 2])
    action_space = gymnasium.spaces.Discrete(5)

    def __init__(self, starts=STARTS):
        self.starts = starts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.bought = self.starts[self.np_random.integers(len(self.starts))], set()
        return self.see(), {}

    def step(self, action):
        if action < 4:
            self.cell = moved(self.cell, action, self.SHAPE)
        elif self.cell != SHOPS["cake"] or self.bought == {"eggs", "flour"}:
            self.bought |= {name for name, cell in SHOPS.items() if cell == self.cell}
        return self.see(), -1.0, "cake" in self.bought, False, {}

    def see(self):
        return np.array([*self.cell, *(name in self.bought for name in SHOPS)])


@pytest.mark.parametrize("seed", range(2))
def test_spatial_skills_run_errands_in_the_cheapest_order(seed):
    def scene(seen):
        return np.zeros(Village.SHAPE, int), tuple(seen[:2]), None

    model = simple_model(
        """(:action eggs :effect (eggs)) (:action flour :effect (flour))
        (:action cake :precondition (and (eggs) (flour)) :effect (cake))""",
        lambda seen: atoms(eggs=seen[2], flour=seen[3], cake=seen[4]),
        goal="(cake)",
        predicates="(eggs) (flour) (cake)",
        abstraction={
            name: planrl.Spatial(scene, lambda seen, args, cell=cell: [cell])
            for name, cell in SHOPS.items()
        },
    )
    agent = planrl.PlanQ(TimeLimit(Village(), 200), model, seed=seed).learn(8000)
    lengths = [
        planrl.evaluate(agent, Village([start]), episodes=1, max_steps=200).mean_length
        for start in Village.STARTS
    ]
    # From every start it is best to get the flour first. That is 6, 2, 1 and 5 moves away, and
    # then come 3 moves to the eggs, 1 to the cake, and 3 purchases.
    assert lengths == [13, 9, 8, 12]


@pytest.mark.parametrize(
    ("family", "skill"),
    [(kind.family, skill) for kind in DEFAULT_FAMILIES for skill in kind.skills],
)
@pytest.mark.slow
def test_random_tasks_end_within_5_percent_of_optimal(family, skill):
    for number, task in numbered_tasks(FAMILIES[family], first=0, count=3):
        result = score(task, number, skill, [10_000])
        assert result.error is None
        assert result.gaps[0] <= 0.05, result


@pytest.mark.parametrize(
    ("family", "number"),
    [("workshop", 13), ("places", 20), ("gates", 0), ("courier", 0), ("assembly", 7), ("crane", 4)],
    ids=[
        "side effects",
        "a cycle of states",
        "outcomes that depend on an atom",
        "several endings",
        "a fall to an earlier stage",
        "operators that share a short name",
    ],
)
@pytest.mark.slow
def test_operators_that_can_end_in_several_ways_are_valued_by_each(family, number):
    result = score(FAMILIES[family].generate(number), number, "view", [10_000])
    assert result.error is None
    assert result.gaps[0] <= 0.05, result


@pytest.mark.slow
def test_a_learner_does_not_keep_heading_for_a_state_where_its_operator_is_replaced():
    assert score(FAMILIES["smithy"].generate(6), 6, "view", [10_000]).gaps[0] <= 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_skill_does_not_wait_for_another_operators_effect_that_its_view_cannot_place(seed):
    # The view is the way to one tree, so picking another that is underfoot looks like luck.
    env, model = orchard_labelled()
    agent = planrl.PlanQ(env, model, seed=seed).learn(1000)
    for episode in range(20):
        seen, _ = env.reset(seed=episode)
        second_tree, steps, has_ended = np.flatnonzero(seen[1:])[1], 0, False
        agent.reset()
        while not has_ended and steps < 20:
            seen, _, has_ended, _, _ = env.step(agent.act(seen))
            steps += 1
        assert steps == second_tree + 2
