"""Random PDDL, run by an independent interpreter, against what PlanQ makes of its labels."""

import random
import re

import gymnasium
import pytest

import planrl
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.symbolic_state import (
    SUCCEEDED,
    begin_attempt,
    outcome,
    preconditions_hold,
    update_symbolic_state,
)
from planrl.planning import Text
from tests.planning import random_tasks
from tests.planning.random_tasks import Derived, DerivedNumeric, Lifted, Numeric, holds

KINDS = [(Lifted, 0), (Lifted, 2), (Numeric, 0), (Numeric, 1), (Derived, 1), (DerivedNumeric, 1)]


class Interpreted(gymnasium.Env):
    """An observation is a state of the interpreter, and an action a step such as ("o1", "a")."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Text(9)

    def __init__(self, problem):
        self.problem = problem
        self.derived = {name for rules in problem.strata for name, _, _ in rules}

    def reset(self, *, seed=None, options=None):
        self.state = self.problem.completed(self.problem.initial)
        return self.state, {}

    def label(self, state):
        return {atom for atom in state if atom[0] not in self.derived}

    def model(self, with_problem, goal=None):
        domain, problem = self.problem.texts()
        skills = {
            action.name: lambda state, args, name=action.name: (name, *args)
            for action in self.problem.actions
        }
        if with_problem:
            return planrl.SymbolicModel(domain, problem, self.label, skills=skills)
        # The interpreter's predicates are untyped, so the label states the types.
        members = random_tasks.MEMBERS
        return planrl.SymbolicModel(
            Text("domain", re.sub(r"\(increase \(total-cost\) [\d.]+\)", "", domain.content)),
            label=lambda state: (
                self.label(state)
                | {(kind, name) for kind in ("red", "blue") for name in members[kind]}
            ),
            goal=lambda state: goal or set(),
            skills=skills,
        )


@pytest.mark.parametrize(("kind", "depth"), [kind for kind in KINDS if kind[0] is not Lifted])
def test_following_the_plan_reaches_the_goal_just_when_brute_force_can(kind, depth):
    solved = 0
    for seed in range(25):
        env = Interpreted(problem := kind(seed).problem(depth))
        # Most have no plan, and a few of those are enough.
        if (cheapest := problem.cheapest()) is None and seed % 6:
            continue
        agent, (state, _) = planrl.PlanQ(env, env.model(True), seed=0), env.reset()
        if cheapest is None:
            with pytest.raises(planrl.UnsolvableError):
                agent.plan(state)
            continue
        solved += (length := len(agent.plan(state))) > 0
        for _ in range(length):
            if not holds(problem.goal, state, {}):
                _, state = problem.successors(state)[agent.act(state)]
        assert holds(problem.goal, state, {})
    assert solved


def new_objects(problem, state, rng, monkeypatch):
    """Replace the objects that are not constants by others, with random facts and numbers."""
    red, blue = ([f"{kind}{rng.random()}" for _ in range(rng.randint(0, 2))] for kind in "rb")
    for kind, names in (("red", ["a", "b", *red]), ("blue", ["c", *blue])):
        monkeypatch.setitem(random_tasks.MEMBERS, kind, names)
    monkeypatch.setitem(random_tasks.MEMBERS, "thing", things := [*"abc", *red, *blue])
    kept = {a for a in state if set(a[1][1:] if a[0] == "=" else a[1:]) <= set("abc")}
    for name in red + blue:
        kept |= {(predicate, name) for predicate in "qrs" if rng.random() < 0.4}
        kept |= {("link", name, rng.choice(things)), ("link", rng.choice(things), name)}
        kept |= {("=", (f, name), rng.randint(0, 2) * Numeric.TENTH) for f in ("y", "size")}
    return problem.completed(kept)


@pytest.mark.parametrize(("kind", "depth"), KINDS)
def test_objects_may_come_and_go_during_a_random_walk(kind, depth, monkeypatch):
    steps = 0
    for seed in range(4):
        monkeypatch.undo()
        env, rng = Interpreted(problem := kind(seed).problem(depth)), random.Random(seed)
        observer, (state, _) = GroundModel(env.model(False), env).observer(), env.reset()
        symbolic = observer.symbolic
        for step in range(9):
            state = state if step % 3 else new_objects(problem, state, rng, monkeypatch)
            observer.show(state)
            update_symbolic_state(symbolic)
            true = {observer.atom(atom) for atom in symbolic.atoms.get()}
            assert {a for a in true if a[0] in env.derived} == {
                a for a in state if a[0] in env.derived
            }
            found = {
                (observer.operator(operator)[0], *observer.operator(operator)[1]): operator
                for operator in range(len(observer.operators.schemas))
                if preconditions_hold(symbolic, operator)
            }
            successors = problem.successors(state)
            # A step whose numeric effects clash has no successor, though its preconditions hold.
            assert (
                set(found) >= set(successors)
                if "x" in str(state)
                else set(found) == set(successors)
            )
            changing = sorted(name for name in successors if successors[name][1] != state)
            assert {found[name] for name in changing} <= set(symbolic.applicable.get())
            if changing:
                name = rng.choice(changing)
                begin_attempt(symbolic, found[name])
                observer.show(state := successors[name][1])
                update_symbolic_state(symbolic)
                assert outcome(symbolic, found[name], False) == SUCCEEDED
                steps += 1
    assert steps >= 5
