"""Gives the options in any symbolic state, from envelopes that are solved on demand and kept."""

import math
import time
from collections.abc import Hashable
from typing import NamedTuple

from planrl.agents.planq.engine import PlanningEffort
from planrl.agents.planq.execution.distances import Distances
from planrl.agents.planq.execution.enumeration import ExactDistances, ReachableStates
from planrl.agents.planq.execution.envelope import (
    Choices,
    Envelope,
    nearby_states,
    one_of_each_schema,
)
from planrl.agents.planq.execution.planner import replanners
from planrl.agents.planq.execution.prices import Prices, Snapshot
from planrl.agents.planq.execution.routes import Hint, PlannedDistances
from planrl.agents.planq.skills.interface import Option, Policy
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import Goal, State
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators
from planrl.planning.planners import check_planner_name

# A task is listed whole up to so many states and operators. Where the label gives the objects its
# states seldom recur, and so fewer are worth listing.
_MOST_STATES, _MOST_LABELLED_STATES, _MOST_OPERATORS = 5000, 500, 20_000
# An envelope has at most so many options, and far fewer where each costs a call of the planner.
MOST_OPTIONS, _MOST_PLANNED_OPTIONS = 400, 32
# A task of interchangeable operators is still solved whole up to so many states.
_FEW_STATES = 32
_MOST_ENVELOPES = 1024


class Task:
    """What is known of a ground task whatever the costs. Only the default planner lists states."""

    def __init__(self, operators: Operators, planner: str, objects_from_label: bool) -> None:
        check_planner_name(planner)
        self.symbols, self.replanner = Symbols(operators), replanners(planner)
        most_states = _MOST_LABELLED_STATES if objects_from_label else _MOST_STATES
        may_list = planner == "auto" and len(operators.schemas) <= _MOST_OPERATORS
        self.states = ReachableStates(self.symbols.graph, most_states * may_list)
        if not may_list:
            self.replanner(operators)  # A planner that does not suit the task says so now.

    def planned(self, goal: Goal, prices: Prices, root: State, hint: Hint) -> PlannedDistances:
        planner = self.replanner(self.symbols.operators)
        return PlannedDistances(self.symbols, goal, prices.for_planner, planner, root, hint)


class Question(NamedTuple):
    state: State
    goal: Goal
    hint: Hint = Hint()
    # Operators that may run though their preconditions do not hold, since their invariants do.
    outlasting: tuple[int, ...] = ()
    most_options: int = MOST_OPTIONS


class Decision(NamedTuple):
    options: list[Option]
    distances: Distances
    may_repeat: bool = False  # the best option stays so for as long as its schema is on the way


class ValueFunction:
    """The values of one snapshot, for one observer while it stays on its task.

    With `shares_envelopes`, an envelope also answers for the states inside it, so that an answer
    may depend slightly on what was asked before.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        task: Task,
        observer: Observer,
        policies: list[Policy],
        effort: PlanningEffort,
        shares_envelopes: bool = True,
    ) -> None:
        self.snapshot, self.task, self.policies, self._effort = snapshot, task, policies, effort
        self.symbols, self._shares_envelopes = task.symbols, shares_envelopes
        self.prices = Prices(snapshot, task.symbols, observer)
        skills = {name: n for n, skill in enumerate(snapshot.skills) for name in skill.names}
        self._schemas, operators = task.symbols.operators.schemas, task.symbols.operators
        self._skills = [skills.get(name, 0) for name in operators.names]
        self.is_certain = all(model.is_certain for model in snapshot.models)
        self._exact: dict[Goal, ExactDistances] = {}
        self._known: dict[Hashable, list[Option]] = {}
        self._situation: list[Hashable] = []
        self.solved: list[Question] = []
        """The questions whose envelopes are kept. Asked again in order, they give the same ones."""
        self.options_solved = 0

    def skill_of(self, operator: int) -> int:
        return self._skills[self._schemas[operator]]

    def policy_of(self, operator: int) -> Policy:
        return self.policies[self._skills[self._schemas[operator]]]

    def distances(self, state: State, goal: Goal, hint: Hint) -> Distances:
        states = self.task.states
        if states.add(state) and states.is_small:
            if goal not in self._exact:
                if len(self._exact) == _MOST_ENVELOPES:
                    self._exact.clear()
                started, costs = time.perf_counter(), self.prices.costs
                self._exact[goal] = ExactDistances(self.symbols, goal, costs, states)
                self._effort.note(1, started)
            return self._exact[goal]
        self.task.replanner(self.symbols.operators)  # It must not compile on the clock.
        started = time.perf_counter()
        distances = self.task.planned(goal, self.prices, state, hint)
        self._effort.note(distances.searches, started)
        return distances

    def decide(self, question: Question) -> Decision:
        """Return the options in a state. There are none at the goal, or in a dead end."""
        state, goal, hint, outlasting, _ = question
        distances = self.distances(state, goal, hint)
        if distances.of(state) == 0 or (distances.of(state) == math.inf and not outlasting):
            return Decision([], distances)
        situation = [policy.situation() for policy in self.policies]
        if situation != self._situation or len(self.solved) == _MOST_ENVELOPES:
            self._situation, self._known, self.solved = situation, {}, []
        states = self.task.states
        is_whole = states.is_small and len(states.numbers) <= _FEW_STATES
        if self.symbols.names.are_interchangeable and not (is_whole or outlasting or hint.avoided):
            return self._decide_by_surroundings(question, distances)
        key = state, goal, outlasting, hint.avoided
        if key not in self._known:
            first = [each for each in outlasting if distances.after(state, each) < math.inf]
            first += [each for each in distances.choices(state) if each not in first]
            choices = nearby_states(
                distances, state, first, self._budget(question, distances, first)
            )
            self._known[key] = self._solve(question, distances, choices) if first else []
        return Decision(self._known[key], distances)

    def _decide_by_surroundings(self, question: Question, distances: Distances) -> Decision:
        """Along a long plan of interchangeable operators, most states have the same values."""
        state, names = question.state, self.symbols.applicable(question.state)
        surroundings = distances.surroundings(state, self.is_certain)
        key = (state, question.goal) if surroundings is None else (surroundings, *names.values())
        if key not in self._known:
            self._known[key] = self._solve(
                question, distances, one_of_each_schema(distances, state)
            )
        by_schema = {self._schemas[operator]: operator for operator in names}
        options = [
            Option(by_schema[self._schemas[operator]], values, factor)
            for operator, values, factor in self._known[key]
        ]
        return Decision(options, distances, self.is_certain)

    def _budget(self, question: Question, distances: Distances, first: list[int]) -> int:
        if not isinstance(distances, PlannedDistances):
            return question.most_options
        if not any(policy.foresees for policy in self.policies):
            return 0
        most = 2 * len(first) + 1 if distances.is_long else _MOST_PLANNED_OPTIONS
        return min(most, question.most_options)

    def _solve(self, question: Question, distances: Distances, choices: Choices) -> list[Option]:
        envelope = Envelope(distances, choices, self.prices, self.policy_of, self.snapshot.horizon)
        self.solved.append(question)
        self.options_solved += envelope.solved
        if (
            self._shares_envelopes
            and isinstance(distances, ExactDistances)
            and not question.outlasting
        ):
            for state, operators in choices.items():
                after = [distances.graph.apply(state, operator) for operator in operators]
                if all(each in choices or distances.of(each) == 0 for each in after):
                    self._known.setdefault((state, question.goal, (), ()), envelope.options(state))
        return envelope.options(question.state)
