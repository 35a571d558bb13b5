"""Small tasks whose best policies can be worked out by hand."""

import importlib
import sys
from pathlib import Path

import gymnasium

import planrl
from planrl.planning import Text

EXAMPLES = Path(__file__).parents[3] / "examples"
STAY = 0


def example(name, module=None):
    sys.path.insert(0, str(EXAMPLES / name))
    try:
        return importlib.import_module(module or name)
    finally:
        sys.path.pop(0)


class Roads(gymnasium.Env):
    """Towns joined by one-way roads, from "s" to "g". An observation is (town, next town, miles).

    In a town, action n sets out for town n; on a road, any action but STAY goes a mile. A road's
    `risk` of ending the episode comes with its last mile, and a `closed` one cannot be entered.
    """

    def __init__(self, lengths, risk=None, closed=(), limit=200):
        self.lengths, self.risk, self.closed, self.limit = lengths, risk or {}, closed, limit
        self.towns = ["s", *sorted(set("".join(lengths)) - {"s"})]
        count = len(self.towns)
        self.observation_space = gymnasium.spaces.MultiDiscrete([count, count, 100])
        self.action_space = gymnasium.spaces.Discrete(count)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps, self.visited = (0, 0, 0), 0, "s"
        return self.place, {}

    def step(self, action):
        town, to, miles = self.place
        to = to if miles else int(action)
        road, crashed = self.towns[town] + self.towns[to], False
        if action != STAY and road in self.lengths and road not in self.closed:
            self.place = (town, to, miles + 1)
            if miles + 1 == self.lengths[road]:
                crashed = self.np_random.random() < self.risk.get(road, 0)
                if not crashed:
                    self.place, self.visited = (to, to, 0), self.visited + road[1]
        self.steps += 1
        return self.place, -1.0, crashed or self.visited[-1] == "g", self.steps == self.limit, {}

    def model(self, tolls=None, **functions):
        costed = "(increase (total-cost) (toll ?from ?to))" if tolls else ""
        domain = f"""(define (domain roads) (:predicates (at ?t) (road ?from ?to))
            (:functions (toll ?from ?to) (total-cost))
            (:action drive :parameters (?from ?to) :precondition (and (at ?from) (road ?from ?to))
              :effect (and (at ?to) (not (at ?from)) {costed})))"""
        facts = [f"(road {a} {b})" for a, b in self.lengths]
        facts += [f"(= (toll {a} {b}) {tolls.get(a + b, 0)})" for a, b in self.lengths if tolls]
        problem = f"""(define (problem trip) (:domain roads) (:objects {" ".join(self.towns)})
            (:init (at s) {" ".join(facts)}) (:goal (at g))
            {"(:metric minimize (total-cost))" if tolls else ""})"""
        functions = {"label": lambda place: {("at", self.towns[place[0]])}, **functions}
        return planrl.SymbolicModel(Text("d.pddl", domain), Text("p.pddl", problem), **functions)

    def route_of(self, agent):
        planrl.evaluate(agent, self, episodes=1)
        return self.visited


class Corridor(gymnasium.Env):
    """Cells 0 to `length`. Action 0 goes left and 1 right; the last cell pays 1 and ends it."""

    def __init__(self, length, start=0, limit=None):
        self.length, self.start, self.limit = length, start, limit
        self.observation_space = gymnasium.spaces.Discrete(length + 1)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = self.start, 0
        return self.cell, {}

    def step(self, action):
        self.cell, self.steps = max(0, self.cell + 2 * int(action) - 1), self.steps + 1
        done = self.cell == self.length
        return self.cell, float(done), done, self.steps == self.limit, {}


class Lottery(Corridor):
    """Action 2 wins at once with a chance of 0.2, and so in 5 steps on average."""

    def __init__(self, length):
        super().__init__(length)
        self.action_space = gymnasium.spaces.Discrete(3)

    def step(self, action):
        if action < 2:
            return super().step(action)
        won = self.np_random.random() < 0.2
        self.cell = self.length if won else self.cell
        return self.cell, float(won), won, False, {}


def simple_model(actions, label, goal="(done)", predicates="(done) (safe)", init="", **functions):
    domain = Text("d.pddl", f"(define (domain d) (:predicates {predicates}) {actions})")
    problem = Text("p.pddl", f"(define (problem p) (:domain d) (:init {init}) (:goal {goal}))")
    return planrl.SymbolicModel(domain, problem, label=label, **functions)


def atoms(**truths):
    return {(name,) for name, holds in truths.items() if holds}


class Story(gymnasium.Env):
    """A world of a few variables, whose `rules(state, action, rng)` change a dict in place.

    An action is a word, and a step costs 1. The episode is won when `won(state)`.
    """

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Text(9)

    def __init__(self, start, rules, won=lambda state: state.get("done"), limit=100):
        self.start, self.rules, self.won, self.limit = start, rules, won, limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start(self.np_random) if callable(self.start) else dict(self.start)
        self.actions = []
        return dict(self.state), {}

    def step(self, action):
        self.actions.append(action)
        self.rules(self.state, action, self.np_random)
        won = bool(self.won(self.state))
        return dict(self.state), -1.0, won, len(self.actions) == self.limit, {}


def named_skills(*names):
    """Return skills whose action is the operator's name, with its arguments."""
    return {name: lambda state, args, name=name: " ".join([name, *args]) for name in names}
