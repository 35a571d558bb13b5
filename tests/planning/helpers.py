"""Small PDDL texts, ways to run a search, and unified-planning's validator."""

from pathlib import Path

from unified_planning.engines.plan_validator import (
    SequentialPlanValidator,
    TimeTriggeredPlanValidator,
)
from unified_planning.io import PDDLReader

from planrl.planning import Budget, Text
from planrl.planning.search.greedy import Greedy
from planrl.planning.search.landmarks import LandmarkCount
from planrl.planning.search.relaxed_plans import short_relaxed_plan
from planrl.planning.search.width import WidthSearch

CASES = Path(__file__).parent / "cases"

# The searches that small tasks would never reach through `auto`.
SEARCHES = {
    "width": lambda task: WidthSearch(task, Budget(), short_relaxed_plan),
    "landmarks": lambda task: Greedy(task, Budget(), short_relaxed_plan, LandmarkCount, True),
    "deepest": lambda task: Greedy(task, Budget(), short_relaxed_plan, LandmarkCount, True, True),
}

CANAL = """(define (domain canal)
  (:types quay boat)
  (:predicates (moored ?q - quay) (water ?a ?b - quay))
  (:action sail
    :parameters (?a ?b - quay)
    :precondition (and (moored ?a) (water ?a ?b))
    :effect (and (not (moored ?a)) (moored ?b))))"""

TRIP = """(define (problem trip)
  (:domain canal)
  (:objects q1 q2 q3 - quay
            punt - boat)
  (:init (moored q1)
         (water q1 q2) (water q2 q3))
  (:goal (moored q3)))"""

BLOCKS = """(define (domain blocks)
  (:predicates (on ?x ?y) (down ?x) (clear ?x) (free) (held ?x))
  (:action lift :parameters (?x) :precondition (and (clear ?x) (down ?x) (free))
    :effect (and (held ?x) (not (down ?x)) (not (clear ?x)) (not (free))))
  (:action drop :parameters (?x) :precondition (held ?x)
    :effect (and (down ?x) (clear ?x) (free) (not (held ?x))))
  (:action stack :parameters (?x ?y) :precondition (and (held ?x) (clear ?y))
    :effect (and (on ?x ?y) (clear ?x) (free) (not (held ?x)) (not (clear ?y))))
  (:action unstack :parameters (?x ?y) :precondition (and (on ?x ?y) (clear ?x) (free))
    :effect (and (held ?x) (clear ?y) (not (on ?x ?y)) (not (clear ?x)) (not (free)))))"""


def texts(domain, problem):
    return Text("domain.pddl", domain), Text("problem.pddl", problem)


def tiny(domain_body, problem_body):
    """Wrap sections in their (define ...)."""
    return texts(
        f"(define (domain d) {domain_body})", f"(define (problem p) (:domain d) {problem_body})"
    )


def blocks(count, ring=False):
    """Build one tower from blocks on the table; a `ring` is impossible, but no pair shows it."""
    names = [f"b{index}" for index in range(count)]
    init = " ".join(f"(down {name}) (clear {name})" for name in names)
    pairs = zip(names, names[1:] + names[:ring], strict=False)
    goal = " ".join(f"(on {upper} {lower})" for upper, lower in pairs)
    return texts(
        BLOCKS,
        f"(define (problem p) (:domain blocks) (:objects {' '.join(names)})"
        f"(:init (free) {init}) (:goal (and {goal})))",
    )


def pigeons(count):
    """One hole too few, which every planner needs exponential time to prove."""
    return tiny(
        "(:types pigeon hole) (:predicates (housed ?p) (empty ?h))"
        "(:action house :parameters (?p - pigeon ?h - hole) :precondition (empty ?h)"
        "  :effect (and (housed ?p) (not (empty ?h))))",
        f"(:objects {' '.join(f'p{index}' for index in range(count))} - pigeon"
        f"  {' '.join(f'h{index}' for index in range(1, count))} - hole)"
        f"(:init {' '.join(f'(empty h{index})' for index in range(1, count))})"
        "(:goal (forall (?p - pigeon) (housed ?p)))",
    )


def steps_of(task, plan):
    return [(task.operators[index][0], *task.operators[index][1]) for index in plan]


def run_in_short_turns(search, task):
    search.start(task.initial, task.goal)
    plan = search.advance(1)
    while not search.finished:
        plan = search.advance(1)
    return plan


def parse_with_up(domain, problem):
    return PDDLReader().parse_problem_string(domain.content, problem.content)


def is_valid(solution, up_problem):
    kind = TimeTriggeredPlanValidator if solution.schedule else SequentialPlanValidator
    validator = kind(environment=up_problem.environment)
    result = validator.validate(up_problem, solution.to_unified_planning(up_problem))
    return result.status.name == "VALID"
