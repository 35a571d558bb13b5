import functools
import operator
from fractions import Fraction

import pytest
from unified_planning import shortcuts as up
from unified_planning.engines import Engine, PlanGenerationResult, PlanGenerationResultStatus
from unified_planning.engines.mixins import OneshotPlannerMixin
from unified_planning.io import PDDLReader

import planrl
from planrl.planning import PlanningWarning
from tests.planning import random_up_problems
from tests.planning.helpers import CANAL, CASES, TRIP, blocks, is_valid, parse_with_up, texts


def robot(place_count=3):
    """Names that PDDL cannot hold: two differ only in case, and one has a space."""
    place = up.UserType("Place")
    problem = up.Problem("Robot")
    at = problem.add_fluent("At", p=place, default_initial_value=False)
    road = problem.add_fluent("road", a=place, b=place, c=place, default_initial_value=False)
    toll = problem.add_fluent("toll", up.IntType(), b=place, default_initial_value=2)
    names = ["Home", "home", "2nd street", *map(str, range(place_count - 3))]
    first, second, third, *_ = places = [up.Object(name, place) for name in names]
    problem.add_objects(places)
    move = up.InstantaneousAction("Move", a=place, b=place)
    move.add_precondition(up.And(at(move.a), road(move.a, move.b, move.b)))
    move.add_effect(at(move.a), False)
    move.add_effect(at(move.b), True)
    problem.add_action(move)
    for atom in at(first), road(first, second, second), road(second, third, third):
        problem.set_initial_value(atom, True)
    problem.set_initial_value(toll(third), 5)
    problem.add_goal(at(third))
    problem.add_quality_metric(up.MinimizeActionCosts({move: toll(move.b)}))
    return problem


def test_a_problem_object_is_solved_in_its_own_names():
    problem = robot()
    solution = planrl.plan(problem, optimal=True)
    assert solution.steps == (("Move", "Home", "home"), ("Move", "home", "2nd street"))
    assert solution.cost == 7
    assert is_valid(solution, problem)
    assert type(problem) is up.Problem


@pytest.mark.parametrize("builder", [random_up_problems.Builder, random_up_problems.NumericBuilder])
def test_random_problems_agree_with_unified_plannings_simulator_and_validator(builder):
    solved = 0
    for seed in range(50):
        problem = builder(seed).problem
        cheapest = random_up_problems.cheapest(problem)
        if cheapest is None:
            with pytest.raises(planrl.UnsolvableError):
                planrl.plan(problem)
            continue
        best = planrl.plan(problem, optimal=True)
        assert best.cost == pytest.approx(cheapest)
        assert is_valid(best, problem)
        assert is_valid(planrl.plan(problem, planner="greedy"), problem)
        solved += bool(best.steps)
    assert solved >= 5


def test_a_fluent_with_no_default_is_refused_only_where_false_would_differ_from_unknown():
    problem = robot()
    problem.clear_quality_metrics()
    rested = problem.add_fluent("rested")
    problem.action("Move").add_effect(rested, True)
    problem.add_goal(rested)
    assert planrl.plan(problem).cost == 2
    problem.action("Move").add_precondition(up.Not(rested))
    with pytest.raises(planrl.InputError, match="action Move: rested may have no value"):
        planrl.plan(problem)


def test_bounds_hold_on_the_way_and_a_final_value_is_a_metric():
    # The cheap way to 3 is up by 4 and down by 2, from 1, which passes the upper bound.
    problem = up.Problem("lift")
    floor = problem.add_fluent("floor", up.IntType(0, 4), default_initial_value=1)
    charge = problem.add_fluent("charge", up.RealType(), default_initial_value=100)
    for name, floors, drain in ("leap", 4, 1), ("drop", 2, 1), ("climb", 1, Fraction(5, 2)):
        action = up.InstantaneousAction(name)
        move = action.add_decrease_effect if name == "drop" else action.add_increase_effect
        move(floor, floors)
        action.add_decrease_effect(charge, drain)
        problem.add_action(action)
    problem.add_goal(up.Equals(floor, 3))
    problem.add_quality_metric(up.MaximizeExpressionOnFinalState(charge()))
    solution = planrl.plan(problem, optimal=True)
    assert (solution.plan, solution.cost) == (["(climb)"] * 2, 5)


def test_what_was_never_added_to_the_problem_is_named():
    problem = robot()
    problem.add_goal(problem.fluent("At")(up.Object("attic", problem.user_type("Place"))))
    with pytest.raises(planrl.InputError, match="the goal: undeclared object attic"):
        planrl.plan(problem)
    problem = robot()
    problem.add_goal(up.Fluent("rested"))
    with pytest.raises(planrl.InputError, match="the goal: undeclared fluent rested"):
        planrl.plan(problem)


def test_a_long_chain_of_conjunctions_is_not_deep():
    problem = robot()
    problem.add_goal(functools.reduce(operator.and_, problem.goals * 400))
    assert planrl.plan(problem).cost == 7


def test_unreachable_goals_keep_their_own_names():
    problem = robot(place_count=4)
    at, road = problem.fluent("At"), problem.fluent("road")
    home, street, far = map(problem.object, ["Home", "2nd street", "0"])
    problem.add_goal(up.And(road(street, home, home), up.Or(at(far), road(far, far, far))))
    with pytest.raises(planrl.UnsolvableError) as caught:
        planrl.plan(problem)
    assert caught.value.unreachable == ["(At 0)", "(road 2nd street Home Home)"]


def test_atoms_that_are_false_by_default_are_never_listed():
    assert planrl.plan(robot(place_count=500)).cost == 7  # `road` has 125 million atoms.


@pytest.mark.parametrize("name", ["negative_precondition", "add_and_delete", "zero_arity"])
def test_a_parsed_problem_gives_the_plan_of_its_files(name):
    files = [str(CASES / name / file) for file in ("domain.pddl", "problem.pddl")]
    assert planrl.plan(PDDLReader().parse_problem(*files)) == planrl.plan(*files)


def test_features_beyond_ours_are_refused_by_name():
    problem = robot()
    problem.add_fluent("where", up.UserType("Place"), default_initial_value=problem.object("home"))
    with pytest.raises(planrl.InputError, match="object fluents"):
        planrl.plan(problem)
    problem = robot()
    problem.action("Move").add_decrease_effect(problem.fluent("toll")(problem.object("home")), 1)
    problem.clear_quality_metrics()
    problem.add_quality_metric(up.MinimizeActionCosts({}))
    with pytest.raises(planrl.InputError, match="no cost for Move"):
        planrl.plan(problem)
    problem.clear_quality_metrics()
    toll = problem.fluent("toll")(problem.object("home"))
    problem.add_goal(up.GT(toll * toll, 0))
    with pytest.raises(planrl.InputError, match="non-linear expressions"):
        planrl.plan(problem)


def test_one_path_alone_is_refused():
    with pytest.raises(planrl.InputError, match="expected a domain and a problem file"):
        planrl.plan("domain.pddl")


class Relay(Engine, OneshotPlannerMixin):
    """An engine that stands in for an installed one, and answers with planrl's own search."""

    name = "relay"

    def __init__(self):
        Engine.__init__(self)
        OneshotPlannerMixin.__init__(self)

    supported_kind = staticmethod(up.ProblemKind)
    unsupported = "REAL_NUMBERS_IN_ACTIONS_COST"

    @classmethod
    def supports(cls, kind):
        return cls.unsupported not in kind.features

    def _solve(self, problem, heuristic=None, timeout=None, output_stream=None):
        status, plan = PlanGenerationResultStatus.SOLVED_OPTIMALLY, None
        try:
            plan = planrl.plan(problem, optimal=True, time_limit=timeout)
        except planrl.UnsolvableError:
            status = PlanGenerationResultStatus.UNSOLVABLE_PROVEN
        except planrl.LimitError:
            status = PlanGenerationResultStatus.TIMEOUT
        return PlanGenerationResult(status, plan and plan.to_unified_planning(problem), self.name)


@pytest.fixture(scope="module")
def relay():
    up.get_environment().factory.add_engine("relay", __name__, "Relay")
    return "up:relay"


def test_an_engine_gets_the_task_and_its_costs(relay):
    assert is_valid(planrl.plan(*blocks(3), planner=relay), parse_with_up(*blocks(3)))
    assert planrl.plan(robot(), planner=relay).cost == 7


def with_shortcut(toll):
    """Two moves for 1/3 each, or one flight for `toll`."""
    problem = robot()
    fly = up.InstantaneousAction("Fly")
    fly.add_effect(problem.goals[0], True)
    problem.add_action(fly)
    problem.clear_quality_metrics()
    problem.add_quality_metric(up.MinimizeActionCosts({fly: toll}, default=Fraction(1, 3)))
    return problem


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("toll", "step_count"), [(Fraction("0.66"), 1), (Fraction("0.67"), 2)])
def test_an_engine_of_whole_numbers_honours_fractional_costs(relay, toll, step_count):
    assert len(planrl.plan(with_shortcut(toll), planner=relay).steps) == step_count


def test_costs_that_an_engine_rounds_or_ignores_are_reported(relay, monkeypatch):
    with pytest.warns(PlanningWarning, match="relay gets costs rounded"):
        assert len(planrl.plan(with_shortcut(Fraction(2**0.5)), planner=relay).steps) == 2
    monkeypatch.setattr(Relay, "unsupported", "ACTIONS_COST")
    with pytest.warns(PlanningWarning, match="relay does not use action costs"):
        assert planrl.plan(with_shortcut(50), planner=relay).cost == 50


def test_an_engine_keeps_a_proof_apart_from_a_limit(relay):
    with pytest.raises(planrl.UnsolvableError):
        planrl.plan(*blocks(3, ring=True), planner=relay)
    with pytest.raises(planrl.LimitError):
        planrl.plan(*blocks(12, ring=True), planner=relay, time_limit=0.5)


def test_an_engine_that_is_not_installed_is_named():
    with pytest.raises(planrl.InputError, match="no unified-planning engine named 'absent'"):
        planrl.plan(*texts(CANAL, TRIP), planner="up:absent")
