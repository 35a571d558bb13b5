"""Durative actions run one at a time, and give plans that a temporal validator accepts."""

import json
import random
import re
from fractions import Fraction

import numpy as np
import pytest
from click.testing import CliRunner
from unified_planning import shortcuts as up
from unified_planning.io import PDDLReader

import planrl
from planrl.commands.plan import command
from planrl.planning import Budget, PlanningWarning, Text, ground, read
from planrl.planning.pddl.model import Literal
from planrl.planning.pddl.writer import write_domain
from planrl.planning.search.core import Search, advance_state, restart
from planrl.planning.search.states import find_applicable
from tests.planning.helpers import is_valid, parse_with_up, steps_of, tiny
from tests.planning.random_durative import temporal
from tests.planning.random_tasks import Lifted, Numeric

ROBOT = """(:requirements :typing :durative-actions :numeric-fluents) (:types room)
    (:predicates (at ?r - room) (door ?a ?b - room) (idle) (clean ?r - room))
    (:functions (metres ?a ?b - room))
    (:durative-action move :parameters (?a ?b - room)
      :duration (= ?duration (/ (metres ?a ?b) 2))
      :condition (and (at start (at ?a)) (at start (idle)) (over all (door ?a ?b)))
      :effect (and (at start (not (at ?a))) (at start (not (idle)))
                   (at end (at ?b)) (at end (idle))))
    (:durative-action mop :parameters (?r - room) :duration (= ?duration 10)
      :condition (over all (at ?r)) :effect (at end (clean ?r)))"""
# The validator takes no problem in which a number lacks a value.
CHORE = """(:objects hall study kitchen - room)
    (:init (at hall) (idle) (door hall study) (door study kitchen) (door hall kitchen)
      (= (metres hall study) 3) (= (metres study kitchen) 4) (= (metres hall kitchen) 20)
      (= (metres study hall) 3) (= (metres kitchen study) 4) (= (metres kitchen hall) 20)
      (= (metres hall hall) 0) (= (metres study study) 0) (= (metres kitchen kitchen) 0))
    (:goal (clean kitchen))"""
PRINTED = """0.000: (move hall study) [1.500]
1.510: (move study kitchen) [2.000]
3.520: (mop kitchen) [10.000]
; cost = 13.5 (general cost)"""


@pytest.mark.parametrize("metric", ["", "(:metric minimize (total-time))"])
@pytest.mark.parametrize("planner", ["auto", "astar"])
def test_the_duration_is_the_cost(metric, planner):
    files = tiny(ROBOT, CHORE + metric)
    solution, problem = planrl.plan(*files, planner=planner), parse_with_up(*files)
    assert str(solution) == PRINTED
    assert is_valid(solution, problem)
    assert planrl.plan(problem, planner=planner) == solution
    printed = PDDLReader().parse_plan_string(problem, PRINTED)
    assert printed == solution.to_unified_planning(problem)


@pytest.mark.parametrize("planner", ["graphplan", "pyperplan"])
def test_planners_for_strips_take_durative_actions(planner):
    with pytest.warns(PlanningWarning, match="does not use action costs"):
        solution = planrl.plan(*tiny(ROBOT, CHORE), planner=planner)
    assert is_valid(solution, parse_with_up(*tiny(ROBOT, CHORE)))


def test_the_command_gives_the_schedule(tmp_path):
    for text in tiny(ROBOT, CHORE):
        (tmp_path / text.name).write_text(text.content)
    files = [str(tmp_path / name) for name in ("domain.pddl", "problem.pddl")]
    report = json.loads(CliRunner().invoke(command, [*files, "--json"]).stdout)
    assert report["schedule"] == [[0, 1.5], [1.51, 2], [3.52, 10]]


def one_action(duration="(= ?duration 1)", condition="()", effect="(at end (p))", goal="(p)"):
    return tiny(
        "(:requirements :durative-actions :numeric-fluents) (:predicates (p) (q)) (:functions (x))"
        f"\n(:durative-action a :parameters () :duration {duration} :condition {condition}"
        f" :effect {effect})",
        f"(:init (= (x) 2)) (:goal {goal})",
    )


@pytest.mark.parametrize(
    ("duration", "effect", "goal", "durations"),
    [
        ("(and (>= ?duration 3) (<= ?duration 9))", "(at end (p))", "(p)", [3]),
        ("(and (>= ?duration 0) (<= ?duration 9))", "(at end (p))", "(p)", [9]),
        ("(and (>= ?duration (x)) (<= ?duration 9))", "(at end (p))", "(p)", [2]),
        ("(= ?duration (x))", "(at end (increase (x) ?duration))", "(= (x) 16)", [2, 4, 8]),
        (
            "(= ?duration (/ (- 9 (x)) 3))",
            "(and (at start (decrease (x) 1)) (at end (increase (x) (* 3 ?duration))))",
            "(= (x) 8)",
            [Fraction(7, 3)],
        ),
    ],
)
def test_a_duration_is_read_at_the_start(duration, effect, goal, durations):
    files = one_action(duration, effect=effect, goal=goal)
    solution = planrl.plan(*files, optimal=True)
    assert [timing.duration for timing in solution.schedule] == durations
    assert solution.cost == float(sum(durations))
    # unified-planning reads no ?duration in an effect.
    assert "?duration" in effect or is_valid(solution, parse_with_up(*files))


def test_an_effect_at_the_end_may_depend_on_the_start():
    effect = "(and (at start (q)) (when (and (at start (not (q))) (at end (q))) (at end (p))))"
    assert planrl.plan(*one_action(effect=effect)).plan == ["(a)"]


def test_a_plain_action_takes_no_time_and_a_metric_replaces_the_durations():
    domain = """(:requirements :durative-actions :numeric-fluents) (:predicates (on) (there))
        (:functions (fuel))
        (:action start :parameters () :effect (on))
        (:durative-action walk :parameters () :duration (= ?duration 9) :condition ()
          :effect (at end (there)))
        (:durative-action drive :parameters () :duration (= ?duration 2) :condition (over all (on))
          :effect (and (at end (there)) (at start (decrease (fuel) 3))))"""
    problem = "(:init (= (fuel) 5)) (:goal (there))"
    quick = planrl.plan(*tiny(domain, problem), optimal=True)
    assert str(quick) == "0.000: (start)\n0.010: (drive) [2.000]\n; cost = 2 (general cost)"
    assert is_valid(quick, parse_with_up(*tiny(domain, problem)))
    thrifty = planrl.plan(*tiny(domain, f"{problem} (:metric maximize (fuel))"), optimal=True)
    assert (thrifty.plan, thrifty.cost) == (["(walk)"], 0)


def test_a_derived_condition_is_tested_after_the_effects_at_the_start():
    domain = """(:predicates (on ?x) (lit) (read)) (:derived (lit) (exists (?x) (on ?x)))
        (:durative-action study :parameters (?x) :duration (= ?duration 1)
          :condition (over all (lit)) :effect (and (at start (not (on ?x))) (at end (read))))"""
    files = tiny(domain, "(:objects a b) (:init (on a)) (:goal (read))")
    assert planrl.plan(*files).plan == ["(study b)"]


def test_the_bounds_of_a_type_hold_while_an_action_runs():
    problem = up.Problem("crane")
    height = problem.add_fluent("height", up.IntType(0, 5), default_initial_value=1)
    done = problem.add_fluent("done", default_initial_value=False)
    for name, lift, seconds in ("Fling", 5, 1), ("Hoist", 4, 7):
        action = up.DurativeAction(name)
        action.set_fixed_duration(seconds)
        action.add_increase_effect(up.StartTiming(), height, lift)
        action.add_decrease_effect(up.EndTiming(), height, lift)
        action.add_effect(up.EndTiming(), done, True)
        problem.add_action(action)
    problem.add_goal(done)
    assert str(planrl.plan(problem, optimal=True)).startswith("0.000: (Hoist) [7.000]")


CELLAR = """(:predicates (match) (light) (fuse) (mended))
    (:durative-action strike :duration (= ?duration 5) :condition (at start (match))
      :effect (and (at start (not (match))) (at start (light)) (at end (not (light)))))
    (:durative-action mend :duration (= ?duration 4)
      :condition (and (at start (fuse)) (over all (light))) :effect (at end (mended)))"""
# Both need the one token at their start, and use it up at their end.
RACE = """(:predicates (token) (a) (b))
    (:durative-action one :duration (= ?duration 1) :condition (at start (token))
      :effect (at end (and (a) (not (token)))))
    (:durative-action two :duration (= ?duration 1) :condition (at start (token))
      :effect (at end (and (b) (not (token)))))"""
# Only two runs of one action that overlap can count to 2.
TWICE = """(:predicates (token)) (:functions (x))
    (:durative-action count :duration (= ?duration 1) :condition (at start (token))
      :effect (at end (and (increase (x) 1) (not (token)))))"""


@pytest.mark.parametrize(
    "files",
    [
        tiny(CELLAR, "(:init (match) (fuse)) (:goal (mended))"),
        tiny(RACE, "(:init (token)) (:goal (and (a) (b)))"),
        tiny(TWICE, "(:init (token) (= (x) 0)) (:goal (= (x) 2))"),
    ],
)
def test_a_problem_that_needs_concurrency_is_not_called_unsolvable(files):
    with pytest.raises(planrl.LimitError, match="only concurrency could reach the goal"):
        planrl.plan(*files)


@pytest.mark.parametrize(
    "files",
    [
        tiny(CELLAR, "(:init (match)) (:goal (mended))"),
        tiny(CELLAR, "(:init (match) (fuse)) (:goal (light))"),
        tiny(ROBOT, CHORE.replace("(clean kitchen)", "(and (at study) (at kitchen))")),
    ],
)
def test_a_problem_that_concurrency_would_not_help_is_unsolvable(files):
    with pytest.raises(planrl.UnsolvableError):
        planrl.plan(*files)


def test_no_plan_for_the_durations_that_were_chosen_is_no_proof():
    effect = "(at end (assign (x) ?duration))"
    files = one_action("(and (>= ?duration 1) (<= ?duration 9))", effect=effect, goal="(= (x) 5)")
    with pytest.raises(planrl.LimitError, match="other durations"):
        planrl.plan(*files)


@pytest.mark.filterwarnings("ignore::planrl.planning.PlanningWarning")
def test_a_missing_duration_is_named_although_concurrency_is_not_ruled_out():
    domain = """(:predicates (there)) (:functions (charge) (metres))
        (:durative-action recharge :duration (= ?duration (- 9 (charge)))
          :effect (at end (increase (charge) ?duration)))
        (:durative-action drive :duration (= ?duration (metres)) :effect (at end (there)))"""
    with pytest.raises(planrl.LimitError, match=r"\(metres\) has no value, and \(drive\) reads it"):
        planrl.plan(*tiny(domain, "(:init (= (charge) 0)) (:goal (there))"))


def test_concurrency_is_not_blamed_where_another_duration_would_do():
    """With x = 2, the one action reaches the goal if it lasts 1."""
    with pytest.raises(planrl.LimitError, match="other durations"):
        planrl.plan(*one_action("(and (<= ?duration (x)) (<= ?duration 1))"))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"duration": "(= ?duration (- 1 (x)))"}, r"\(a\) has a negative duration"),
        ({"condition": "(over all (q))", "effect": "(at start (and (p) (not (q))))"}, "undo a"),
    ],
)
def test_an_action_that_can_never_run_is_named(parts, message):
    with pytest.warns(PlanningWarning, match=message):
        ground(read(*one_action(**parts)))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"duration": "()"}, "in action a: expected a :duration"),
        ({"duration": "5"}, "expected a list after :duration, found '5'"),
        ({"duration": "(= duration 5)"}, "in action a: expected a duration such as"),
        ({"condition": "(and (q))"}, "in action a: expected (at start ...), (over all ...) or"),
        ({"effect": "(over all (p))"}, "in action a: expected (at start ...) or (at end ...)"),
        ({"effect": "(increase (x) (* #t 2))"}, "continuous effects are not supported"),
        ({"effect": "(when (at end (q)) (at start (p)))"}, "in action a: an effect at start"),
        ({"duration": "(= ?duration (/ 1 (x)))", "effect": "(at end (assign (x) 1))"}, "non-lin"),
    ],
)
def test_a_fault_is_named_with_its_line(parts, message):
    with pytest.raises(planrl.InputError, match=re.escape(f"domain.pddl:2: {message}")):
        read(*one_action(**parts))


def test_a_domain_is_written_with_its_repairs():
    domain, problem = tiny(ROBOT, CHORE)
    lifted = read(domain, problem)
    move, mop = lifted.schemas
    lifted.schemas = [
        move._replace(effects=tuple(e for e in move.effects if e != Literal(("idle",)))),
        mop._replace(
            preconditions=(*mop.preconditions, Literal(("idle",))),
            effects=(*mop.effects, Literal(("idle",), False)),
        ),
    ]
    written = Text("written.pddl", write_domain(lifted))
    for ours, theirs in zip(lifted.schemas, read(written, problem).schemas, strict=True):
        assert [set(part) for part in ours[2:5]] == [set(part) for part in theirs[2:5]]
    assert len(parse_with_up(written, problem).actions) == 2


KINDS = [(Lifted, 0), (Lifted, 2), (Numeric, 0), (Numeric, 1)]
random_problems = pytest.mark.filterwarnings("ignore::planrl.planning.PlanningWarning")


@random_problems
@pytest.mark.parametrize(("kind", "depth"), KINDS)
def test_one_step_does_what_the_start_and_the_end_do(kind, depth):
    steps = 0
    for seed in range(25):
        problem, rng = temporal(kind(seed), depth), random.Random(seed)
        domain, text = problem.texts()
        try:
            written = Text("written.pddl", write_domain(read(domain, text)))
        except planrl.InputError as error:
            assert "for many objects" in str(error)  # noqa: PT017
            continue
        task = ground(read(written, text), from_any_state=True, extended=True)
        search, state = Search(task, Budget(), ()), problem.initial
        restart(search, task.initial, task.goal)
        for _ in range(8):
            found, count = {}, find_applicable(search.operators, search.state, search.applicable)
            for operator in search.applicable[:count]:
                advance_state(search, operator, successor := search.state.copy())
                if np.any(successor):
                    found[steps_of(task, [operator])[0]] = successor
            expected = problem.successors(state)
            assert set(found) == set(expected)
            if found:
                step, steps = rng.choice(sorted(found)), steps + 1
                search.state[:], state = found[step], expected[step][1]
                bits = np.unpackbits(search.state.view(np.uint8), bitorder="little")
                for atom, bit in zip(task.atoms, bits, strict=False):
                    assert atom[0] not in problem.arities or bit == (atom in state)
    assert steps > 50


@random_problems
@pytest.mark.parametrize(("kind", "depth"), [(Lifted, 0), (Lifted, 1), (Numeric, 0)])
def test_the_shortest_plan_agrees_with_brute_force_and_a_validator(kind, depth):
    solved = 0
    for seed in range(30):
        problem = temporal(kind(seed), depth)
        if shortest := problem.cheapest():
            solution = planrl.plan(*problem.texts(), optimal=True)
            assert float(problem.cost_of(solution.steps)) == solution.cost == float(shortest)
            assert solved >= 2 or is_valid(solution, parse_with_up(*problem.texts()))
            solved += 1
    assert solved >= 2
