"""Ground tasks and attempts, for the tests of PlanQ's parts that need no agent."""

import gymnasium

import planrl
from planrl.agents.planq.execution.prices import Prices, Snapshot, key_of
from planrl.agents.planq.execution.records import Records
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import AttemptResult, Ending
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.symbolic_state import update_symbolic_state
from planrl.domains.region_grid.encodings import successor
from planrl.planning import Text
from tests.planning import random_tasks

HORIZON = 100.0
NOWHERE = State(frozenset())

WALK = """(:action walk :parameters (?from ?to) :precondition (and (at ?from) (road ?from ?to))
    :effect (and (at ?to) (not (at ?from))))"""

RANDOM_PROBLEMS = {
    "propositional": random_tasks.propositional,
    "lifted": lambda seed: random_tasks.Lifted(seed).problem(0),
    "conditional": lambda seed: random_tasks.Lifted(seed).problem(2),
    "numeric": lambda seed: random_tasks.Numeric(seed).problem(0),
    "derived": lambda seed: random_tasks.Derived(seed).problem(1),
}


class _Still(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, facts):
        self.facts = facts

    def reset(self, *, seed=None, options=None):
        return self.facts, {}


class GroundTask:
    """Names states by their atoms and operators by their words, as in "walk a b"."""

    def __init__(self, domain, problem, start, derived=()):
        model = planrl.SymbolicModel(
            domain, problem, lambda facts: {fact for fact in facts if fact[0] not in derived}
        )
        self.observer = GroundModel(model, _Still(start)).observer()
        self.operators = self.observer.operators
        self.symbols = Symbols(self.operators)
        self.graph = self.symbols.graph
        self.names = [" ".join([name, *args]) for name, args in self.operators.task.operators]
        self.start = self.read(start)
        self.goal = frozenset(self.observer.labeller.goal.get().tolist())

    def read(self, facts):
        self.observer.show(facts)
        update_symbolic_state(self.observer.symbolic)
        return self.graph.present(self.observer.symbolic)

    def state(self, *atoms):
        return self.read({tuple(atom.split()) for atom in atoms})

    def operator(self, name):
        return self.names.index(name)

    def named(self, operators):
        return [self.names[operator] for operator in operators]

    def key(self, name):
        return key_of(self.observer, self.operator(name))

    def prices(self, records=(), explores=False, step=0):
        snapshot = Snapshot([], [], Records(records), HORIZON, step, explores)
        return Prices(snapshot, self.symbols, self.observer)


def written(predicates, actions, start, goal, objects="", static="", metric=""):
    """Return a task whose label gives the atoms of `start` at first."""
    domain = f"(define (domain d) (:predicates {predicates}) (:functions (total-cost)) {actions})"
    problem = f"""(define (problem p) (:domain d) (:objects {objects})
        (:init {static} {" ".join(f"({atom})" for atom in start)}) (:goal {goal}) {metric})"""
    facts = {tuple(atom.split()) for atom in start}
    return GroundTask(Text("d.pddl", domain), Text("p.pddl", problem), facts)


def towns(roads, predicates="", actions="", goal="(at g)"):
    """Return a task that starts at s. The road "sa" leads from s to a, and not back."""
    static = " ".join(f"(road {a} {b})" for a, b in roads.split())
    objects = " ".join(sorted(set(roads) - {" "}))
    return written(
        f"(at ?t) (road ?a ?b) {predicates}", WALK + actions, ["at s"], goal, objects, static
    )


def region_grid():
    """Return the task of crossing four by four regions from corner to corner."""
    encoding = successor(4)
    problem = encoding.problem.replace("(x n1) (y n1)", "(x n3) (y n3)")
    return GroundTask(encoding.domain, Text("p.pddl", problem), {("x", "n0"), ("y", "n0")})


def random_task(kind, seed):
    """Return a problem with its own interpreter, and the same as a ground task."""
    problem = RANDOM_PROBLEMS[kind](seed)
    if kind == "conditional":  # PlanQ takes no goal with a disjunction.
        problem = problem._replace(goal=("and", *problem.goal[-2:]))
    derived = {name for rules in problem.strata for name, _, _ in rules}
    return problem, GroundTask(*problem.texts(), problem.initial, derived)


def first_states(problem, most):
    """List the interpreter's states, breadth first."""
    states = [problem.completed(problem.initial)]
    for state in states:
        for _, after in problem.successors(state).values():
            if after not in states:
                states.append(after)
        if len(states) >= most:
            break
    return states[:most]


def attempt(ending=Ending.ACHIEVED, cost=1.0, setback=0.0, explored=False, rest=5.0):
    """Return the result of an attempt at operator 0."""
    return AttemptResult(
        operator=0,
        ending=ending,
        steps=int(cost),
        cost=cost,
        start=NOWHERE,
        end=NOWHERE,
        setback=setback,
        rest=rest,
        explored=explored,
    )
