"""PDDL, to ground task, to plan. Nothing here knows about learning."""

from planrl.planning.budget import Budget
from planrl.planning.grounding.grounder import ground
from planrl.planning.grounding.pruning import unreachable_goals
from planrl.planning.notices import PlanningWarning
from planrl.planning.pddl.model import Atom, Problem, Schema, to_pddl, undeclared
from planrl.planning.pddl.reader import read
from planrl.planning.pddl.syntax import Source, Text
from planrl.planning.planners import PLANNERS, Planner, make_planner
from planrl.planning.solution import Solution
from planrl.planning.solving import plan
from planrl.planning.task import Strips, Task

__all__ = [
    "PLANNERS",
    "Atom",
    "Budget",
    "Planner",
    "PlanningWarning",
    "Problem",
    "Schema",
    "Solution",
    "Source",
    "Strips",
    "Task",
    "Text",
    "ground",
    "make_planner",
    "plan",
    "read",
    "to_pddl",
    "undeclared",
    "unreachable_goals",
]
