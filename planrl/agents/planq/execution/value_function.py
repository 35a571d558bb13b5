"""Gives the options in any symbolic state, from envelopes that are solved on demand and kept."""

import copy
import math
import time
from collections.abc import Hashable
from typing import NamedTuple

from planrl.agents.planq.engine import PlanningEffort
from planrl.agents.planq.execution.distances import Distances
from planrl.agents.planq.execution.enumeration import (
    ExactDistances,
    ReachableStates,
    spread_distances,
)
from planrl.agents.planq.execution.envelope import (
    Choices,
    Envelope,
    EnvelopeLimits,
    nearby_states,
    one_of_each_schema,
)
from planrl.agents.planq.execution.planner import replanners
from planrl.agents.planq.execution.prices import Prices, Raises, Snapshot
from planrl.agents.planq.execution.routes import Hint, PlannedDistances
from planrl.agents.planq.skills.interface import Option, Policy
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import Goal, State
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators
from planrl.jit import entry_point
from planrl.planning.planners import check_planner_name

# A task is listed whole up to so many states and operators. Where the label gives the objects its
# states seldom recur, and so fewer are worth listing.
_MOST_STATES, _MOST_LABELLED_STATES, _MOST_OPERATORS = 5000, 500, 20_000
# An envelope has at most so many options, and far fewer where each costs a call of the planner.
_MOST_OPTIONS, _MOST_PLANNED_OPTIONS = 400, 32
FULL_ALLOWANCE = 800
"""An envelope holds as many options as take the time of so many usual ones to solve once."""
# Its passes end once they have taken the time of so many usual options.
_MOST_SOLVES = 4000
# A task of interchangeable operators is still solved whole up to so many states.
_FEW_STATES = 32
# After a correction, so many further operators are compared.
_MOST_FALLBACKS = 32
# So many envelopes are kept, and the exact distances to so many goals.
_MOST_ENVELOPES = _MOST_GOALS = 1024


class Task:
    """What is known of a ground task whatever the costs. Only the default planner lists states."""

    def __init__(self, operators: Operators, planner: str, objects_from_label: bool) -> None:
        check_planner_name(planner)
        self.symbols = Symbols(operators)
        self._planner, self.replanner = planner, replanners(planner)
        most_states = _MOST_LABELLED_STATES if objects_from_label else _MOST_STATES
        may_list = planner == "auto" and len(operators.schemas) <= _MOST_OPERATORS
        self.states = ReachableStates(self.symbols.graph, most_states * may_list)
        if not may_list:
            self.replanner(operators)  # A planner that does not suit the task says so now.

    def copy(self) -> "Task":
        """Return a task that lists further states, and asks the planner, apart from this one."""
        other = copy.copy(self)
        other.states, other.replanner = self.states.copy(), replanners(self._planner)
        return other

    def compile(self) -> None:
        """Compile the search that a start in the problem's initial state would need."""
        operators = self.symbols.operators
        initial = operators.task.initial[operators.task.initial < operators.strips.positive_count]
        if operators.variable_ids or not self.states.copy().add(State(frozenset(initial.tolist()))):
            self.replanner(operators)
        entry_point(spread_distances)

    @property
    def has_given_up(self) -> bool:
        return not self.states.is_small and self.replanner(self.symbols.operators).has_given_up

    def planned(self, goal: Goal, prices: Prices, root: State, hint: Hint) -> PlannedDistances:
        planner = self.replanner(self.symbols.operators)
        return PlannedDistances(self.symbols, goal, prices.for_planner, planner, root, hint)


class Question(NamedTuple):
    state: State
    goal: Goal
    hint: Hint = Hint()
    # Operators that may run though their preconditions do not hold, since their invariants do.
    outlasting: tuple[int, ...] = ()
    allowance: int = FULL_ALLOWANCE
    corrections: Raises = ()


class Decision(NamedTuple):
    question: Question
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
        self.symbols, self.observer = task.symbols, observer
        self._shares_envelopes = shares_envelopes
        self.prices = Prices(snapshot, task.symbols, observer)
        skills = {name: n for n, skill in enumerate(snapshot.skills) for name in skill.names}
        operators = task.symbols.operators
        self._schemas = operators.schemas
        self._skills = [skills.get(name, 0) for name in operators.names]
        self.is_certain = all(model.is_certain for model in snapshot.models)
        is_uniform = all(model.is_uniform for model in snapshot.models)
        self._are_steps_alike = is_uniform and task.symbols.names.are_interchangeable
        self._option_weight = max([1.0, *(model.option_weight for model in snapshot.models)])
        self._exact: dict[tuple[Goal, Raises], ExactDistances] = {}
        self._known: dict[Hashable, list[Option]] = {}
        self._situation: list[Hashable] = []
        self.solved: list[Question] = []
        """The questions whose envelopes are kept. Asked again in order, they give the same ones."""
        self.options_solved = 0

    def goals(self) -> list[tuple[Goal, Raises]]:
        """Return those whose exact distances are kept."""
        return list(self._exact)

    def replay(
        self, roots: list[State], goals: list[tuple[Goal, Raises]], questions: list[Question]
    ) -> None:
        """Come to keep what another function of the same snapshot did."""
        for root in roots:
            self.task.states.add(root)
        for goal, corrections in goals:
            self._keep_exact(goal, corrections)
        for question in questions:
            self.decide(question)

    def skill_of(self, operator: int) -> int:
        return self._skills[int(self._schemas[operator])]

    def policy_of(self, operator: int) -> Policy:
        return self.policies[self.skill_of(operator)]

    def distances(self, question: Question) -> Distances:
        state, goal, corrections = question.state, question.goal, question.corrections
        states = self.task.states
        if states.add(state) and states.is_small:
            if (goal, corrections) not in self._exact:
                started = time.perf_counter()
                self._keep_exact(goal, corrections)
                self._effort.note(1, started)
            return self._exact[goal, corrections]
        self.task.replanner(self.symbols.operators)  # It must not compile on the clock.
        started = time.perf_counter()
        distances = self.task.planned(goal, self._prices(corrections), state, question.hint)
        self._effort.note(distances.searches, started)
        return distances

    def decide(self, question: Question) -> Decision:
        """Return the options in a state. There are none at the goal, or in a dead end."""
        state, goal, hint, outlasting, _, corrections = question
        distances = self.distances(question)
        if (distance := distances.of(state)) == 0 or (distance == math.inf and not outlasting):
            return Decision(question, [], distances)
        situation = [policy.situation() for policy in self.policies]
        if situation != self._situation or len(self.solved) == _MOST_ENVELOPES:
            self._situation, self._known, self.solved = situation, {}, []
        if self._is_repetitive and not (outlasting or hint.avoided or corrections):
            return self._decide_by_surroundings(question, distances)
        key = state, goal, outlasting, hint.avoided, corrections
        if key not in self._known:
            # When the best options have failed, any operator may be the way out.
            others = list(self.symbols.applicable(state)) if corrections else []
            likely = [*outlasting, *distances.choices(state)]
            wanted = dict.fromkeys([*likely, *others[:_MOST_FALLBACKS]])
            first = [each for each in wanted if distances.after(state, each) < math.inf]
            room = self._most_options(question, distances, first)
            choices = nearby_states(distances, state, first, room)
            self._known[key] = self._solve(question, distances, choices, room) if first else []
        return Decision(question, self._known[key], distances)

    @property
    def _is_repetitive(self) -> bool:
        """Whether the task has many states, between which all the steps are much alike."""
        states = self.task.states
        has_few_states = states.is_small and len(states.numbers) <= _FEW_STATES
        return self._are_steps_alike and not has_few_states

    def _keep_exact(self, goal: Goal, corrections: Raises) -> None:
        if len(self._exact) == _MOST_GOALS:
            self._exact.clear()
        costs = self._prices(corrections).costs
        self._exact[goal, corrections] = ExactDistances(self.symbols, goal, costs, self.task.states)

    def _prices(self, corrections: Raises) -> Prices:
        return self.prices.raised(corrections) if corrections else self.prices

    def _decide_by_surroundings(self, question: Question, distances: Distances) -> Decision:
        """Along a long plan of interchangeable operators, most states have the same values."""
        state, names = question.state, self.symbols.applicable(question.state)
        surroundings = distances.surroundings(state, self.is_certain)
        parts = [self.policy_of(each).part_for(self.symbols, each) for each in names]
        key: Hashable = surroundings, *names.values(), *parts
        if surroundings is None:
            key = state, question.goal
        if key not in self._known:
            choices = one_of_each_schema(distances, state)
            self._known[key] = self._solve(question, distances, choices, 0)
        by_schema = {self._schemas[operator]: operator for operator in names}
        options = [
            Option(by_schema[self._schemas[operator]], values, factor)
            for operator, values, factor in self._known[key]
        ]
        return Decision(question, options, distances, self.is_certain)

    def _most_options(self, question: Question, distances: Distances, first: list[int]) -> int:
        if self._is_repetitive:
            return 0
        most = min(int(question.allowance / self._option_weight), _MOST_OPTIONS)
        if not isinstance(distances, PlannedDistances):
            return most
        if not any(policy.foresees for policy in self.policies):
            return 0
        return min(most, 2 * len(first) + 1 if distances.is_long else _MOST_PLANNED_OPTIONS)

    def _solve(
        self, question: Question, distances: Distances, choices: Choices, most_options: int
    ) -> list[Option]:
        prices, horizon = self._prices(question.corrections), self.snapshot.horizon
        limits = EnvelopeLimits(most_options, _MOST_SOLVES / self._option_weight)
        envelope = Envelope(distances, choices, prices, self.policy_of, horizon, limits)
        options = envelope.solve()
        self.solved.append(question)
        self.options_solved += int(envelope.solves * self._option_weight)
        is_exact = isinstance(distances, ExactDistances)
        if self._shares_envelopes and is_exact and not question.outlasting:
            for state, operators in choices.items():
                after = [distances.graph.apply(state, operator) for operator in operators]
                if after and all(each in choices or distances.of(each) == 0 for each in after):
                    key = state, question.goal, (), (), question.corrections
                    self._known.setdefault(key, envelope.options(state))
        return options
