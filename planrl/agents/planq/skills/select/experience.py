"""One schema's recorded steps as arrays, and what a table of it has to predict."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from planrl.agents.planq.skills.select.evidence import Conflicts, number
from planrl.agents.planq.skills.select.pieces import ValueLists
from planrl.agents.planq.skills.select.pooling import Conditions
from planrl.agents.planq.skills.table.experience import (
    ACTION,
    CONTEXT,
    COUNT,
    EVENT,
    FAILED,
    LEADING,
    MEASURED,
    PENALTIES,
    SOURCE,
    SQUARES,
    SUCCEEDED,
    TARGET,
    TableExperience,
)
from planrl.agents.planq.skills.table.scout import can_be_covered
from planrl.jit import Bools, Floats, FloatTable, Ints, IntTable

# A target is one of these, or else the number of a variable, and then stands for its next value.
SUCCEEDS, FAILS, COSTS = -1, -2, -3

_SUCCEEDED, _FAILED = -1, -2
_NOT_BY_STEP = "values", "conditions"


def penalty_moments(amounts: FloatTable) -> tuple[Floats, Floats]:
    """Return the mean and the variance of the penalty, for each row of a step's amounts."""
    measured = np.maximum(amounts[:, MEASURED], 1)
    means = amounts[:, PENALTIES] / measured
    variances = amounts[:, SQUARES] / measured - means**2
    # Summing equal penalties leaves a variance that is only rounding.
    return means, np.where(variances > 1e-9 * means**2, variances, 0.0)


@dataclass(frozen=True)
class Experience:
    """A situation is one list of values for the variables. All but the first two are by step."""

    values: IntTable  # by situation and variable
    conditions: Conditions
    sources: Ints  # situations
    actions: Ints
    results: Ints  # the next situation, _SUCCEEDED or _FAILED
    events: Ints  # rows of `conditions`
    contexts: Ints
    counts: Floats
    # Several operators record one step. Its chance outcomes must count as evidence only once.
    leading: Floats
    penalties: Floats  # the mean
    variances: Floats

    @staticmethod
    def of(
        steps: IntTable, amounts: FloatTable, lists: ValueLists, table: TableExperience
    ) -> "Experience":
        """Take rows of the table's steps, but for those whose lists of values are unknown."""
        targets = steps[:, TARGET]
        goes_on = (targets != SUCCEEDED) & (targets != FAILED)
        keys = np.append(steps[:, SOURCE], np.where(goes_on, targets, steps[:, SOURCE]))
        keys, situations = np.unique(keys, return_inverse=True)
        values, is_known = lists.values_of(keys)
        sources, results = (np.cumsum(is_known) - 1)[situations].reshape(2, -1)
        event_keys, events = np.unique(steps[:, EVENT], return_inverse=True)
        context_keys, contexts = np.unique(steps[:, CONTEXT], return_inverse=True)
        return Experience(
            values,
            Conditions.of(table, event_keys, context_keys),
            sources,
            steps[:, ACTION],
            np.where(goes_on, results, np.where(targets == SUCCEEDED, _SUCCEEDED, _FAILED)),
            events,
            contexts,
            amounts[:, COUNT],
            amounts[:, LEADING],
            *penalty_moments(amounts),
        ).only(is_known[situations].reshape(2, -1).all(axis=0) & (amounts[:, COUNT] > 0))

    def only(self, steps: Bools | Ints) -> "Experience":
        names = [field.name for field in fields(self) if field.name not in _NOT_BY_STEP]
        chosen: dict[str, Any] = {name: getattr(self, name)[steps] for name in names}
        return replace(self, **chosen)

    def for_each_operator(self) -> "Experience":
        """Return the steps as evidence for every operator that recorded them."""
        return replace(self, leading=self.counts)

    def successes(self) -> float:
        return float(self.counts[self.results == _SUCCEEDED].sum())

    def can_cover(self, variables: list[int]) -> bool:
        """Tell whether a table over these variables is small enough to be tried in full."""
        states = number(0 * self.sources, self.values, self.sources, np.array(variables, np.int64))
        return can_be_covered(states.max() + 1, self.actions.max() + 1, self.leading.sum())

    def moves(self) -> "Experience":
        """Return the leading steps after which the operator went on."""
        return self.only((self.results >= 0) & (self.leading > 0))

    def cells(self, variables: list[int]) -> Ints:
        """Number the groups of steps that a table over these variables would pool."""
        cells = number(self.actions, self.values, self.sources, np.array(variables, np.int64))
        return self.conditions.split(cells, self.events, self.contexts)

    def conflicts(self, target: int, cells: Ints) -> Conflicts:
        """Return the conflicts in a target, given the cell of each step."""
        if target == COSTS:
            return self._conflicts_of_cost(cells)
        weights = self.counts if target == SUCCEEDS else self.leading
        if target >= 0:
            steps = np.flatnonzero((weights > 0) & (self.results >= 0))
            outcomes = number(cells[steps], self.values, self.results[steps], np.array([target]))
        else:
            steps = np.flatnonzero(weights)
            ends = self.results == _SUCCEEDED if target == SUCCEEDS else self._may_fail()
            outcomes = 2 * cells[steps] + ends[steps]
        sources = self.sources[steps]
        return Conflicts.among(self.values, sources, cells[steps], outcomes, weights[steps])

    def _may_fail(self) -> Bools:
        """Tell which steps failed, or had an event that has made the operator fail elsewhere.

        Whether another operator's effects end this one follows from the symbolic state. So the
        variables need only predict that those effects come.
        """
        failed = self.results == _FAILED
        is_harmful = np.zeros(len(self.conditions.of_events), np.bool_)
        is_harmful[self.events[failed & self.conditions.is_explained(self.events)]] = True
        return np.asarray(failed | is_harmful[self.events])

    def _conflicts_of_cost(self, cells: Ints) -> Conflicts:
        """A step is dearer than its cell's mean, or not. Noisy penalties are some of each.

        A bonus at the end pays for the task and not for the operator, and a failure has no cost.
        """
        priced = (self.results >= 0) | ((self.results == _SUCCEEDED) & (self.penalties >= 0))
        steps = np.flatnonzero(priced & (self.leading > 0))
        cells, weights = cells[steps], self.leading[steps]
        costs = np.maximum(self.penalties[steps], 0.0)
        totals = np.bincount(cells, weights)[cells]
        excess = costs - np.bincount(cells, weights * costs)[cells] / totals
        noise = np.sqrt(np.bincount(cells, weights * self.variances[steps])[cells] / totals)
        # The hyperbolic tangent stands in for the normal distribution.
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.where(
                noise > 0, (1 + np.tanh(0.8 * excess / noise)) / 2, excess > 1e-6 * costs
            )
        halves = np.append(weights * share, weights * (1 - share))
        dearer, index = np.divmod(np.flatnonzero(halves > 1e-6), max(len(steps), 1))
        sources, cells = self.sources[steps[index]], cells[index]
        return Conflicts.among(
            self.values, sources, cells, 2 * cells + dearer, halves[halves > 1e-6]
        )
