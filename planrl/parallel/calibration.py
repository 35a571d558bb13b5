"""Measures what a step and a message cost, during the first moments of a run.

The steps are real learning, and the messages carry scratch weights. So a run that is given the
period and message size chosen from these costs learns just the same.
"""

import functools
import math
from collections.abc import Generator, Iterator

import numpy as np

from planrl.agents.knowledge import Estimates, Tallies
from planrl.parallel.count_deltas import CountDeltas
from planrl.parallel.endpoint import Message
from planrl.parallel.settings import AUTO, GroupConfig
from planrl.parallel.topology import Reduction, tree_route
from planrl.parallel.transport import FINISHED
from planrl.parallel.tuning import Costs
from planrl.parallel.weight_deltas import WeightDeltas
from planrl.parallel.worker import Worker

# The entries in the large message, and how often it and a message of one entry are timed. Real
# times are noisy, so there the two must differ by much, and the quickest of several counts.
_ON_A_VIRTUAL_CLOCK, _ON_A_REAL_CLOCK = (256, 1), (2048, 2)

# Within one machine a message costs about this much, and each entry in it that much more. To
# measure them would take a tenth of a short run, and err by more than machines differ.
_LOCAL_MESSAGE_SECONDS, _LOCAL_ENTRY_SECONDS = 40e-6, 8e-9

# Real steps are slow at first, until the processor's caches and branch predictors are warm. So they
# are timed for as long as this many messages take.
_MESSAGES_TO_WARM_UP = 8
_FEWEST_BURSTS = 3
_PARTS_OF_THE_BUDGET = 20  # of which timing the steps takes at most one


class Calibration:
    """One agent's side of the measuring. All end with the quickest step and the slowest message."""

    costs: Costs

    def __init__(self, worker: Worker, group: GroupConfig, on_one_machine: bool) -> None:
        self._step_budget, self._endpoint, self._group = worker.step_budget, worker.endpoint, group
        self._turns = self._measure(on_one_machine)

    def take_turn(self) -> int:
        """See `planrl.parallel.transport.TakeTurn`."""
        return next(self._turns, FINISHED)

    def _measure(self, on_one_machine: bool) -> Iterator[int]:
        if on_one_machine:
            message_seconds, entry_seconds = _LOCAL_MESSAGE_SECONDS, _LOCAL_ENTRY_SECONDS
        else:
            message_seconds, entry_seconds = yield from self._time_messages()
        seconds = message_seconds * (1 if self._group.network else _MESSAGES_TO_WARM_UP)
        visits_before, step_seconds = self._visits(), self._time_steps(seconds)
        steps = self._step_budget.steps
        breadth = (self._visits() - visits_before) / max(1, steps)
        figures = np.array([[1 / step_seconds, message_seconds, entry_seconds, breadth, steps]])

        endpoint = self._endpoint
        agreement = Reduction(endpoint, tree_route(endpoint.rank, endpoint.agents), _greatest)
        agreement.begin(Message(endpoint.rank, False, [figures]))
        while awaited := agreement.proceed():
            yield awaited
        step_rate, *others = _greatest(agreement.results).parts[0][0].tolist()
        self.costs = Costs(1 / step_rate, *others)

    def _time_messages(self) -> Generator[int, None, tuple[float, float]]:
        """Return the seconds that a message takes, and those for each further entry in it."""
        large, repeats = _ON_A_VIRTUAL_CLOCK if self._group.network else _ON_A_REAL_CLOCK
        scratch = Estimates(large)
        tracker, quickest = WeightDeltas(scratch, self._group), {1: math.inf, large: math.inf}
        for size in list(quickest) * repeats:
            began = self._endpoint.now()
            scratch.weights[:size] += 1.0
            scratch.changes.slots[:size], scratch.changes.length = np.arange(size), size
            yield from self._pass_on(tracker, size)
            quickest[size] = min(quickest[size], self._endpoint.now() - began)
        return quickest[1], max(0.0, quickest[large] - quickest[1]) / (large - 1)

    def _pass_on(self, tracker: WeightDeltas, size: int) -> Iterator[int]:
        """Send the next agent `size` changes, and take in as many from the one before."""
        endpoint = self._endpoint
        endpoint.charge_entries(size)
        message = Message(endpoint.rank, False, [tracker.encode_broadcast(size)])
        endpoint.send(message, [(endpoint.rank + 1) % endpoint.agents])
        sender = (endpoint.rank - 1) % endpoint.agents
        while not (heard := [message for message in endpoint.inbox if message.sender == sender]):
            yield 1
        endpoint.inbox[:] = [message for message in endpoint.inbox if message is not heard[0]]
        tracker.apply_broadcast(heard[0].parts[0])
        endpoint.charge_entries(size)

    def _visits(self) -> float:
        if self._step_budget.budget.steps is not None:  # only `tuning._pays_to_share` needs them
            return 0.0
        tables = self._step_budget.agent.parameters()
        return sum(float(table.visits.sum()) for table in tables if isinstance(table, Estimates))

    def _time_steps(self, seconds: float) -> float:
        """Learn in doubling bursts for about that long, and return the least time of a step."""
        step_budget, period = self._step_budget, self._group.period
        last_step = step_budget.total // _PARTS_OF_THE_BUDGET
        if period != AUTO:
            last_step = min(step_budget.total, int(period))
        step_seconds, bursts = math.inf, 0
        while step_budget.steps < last_step and step_budget.goes_on:
            first, began = step_budget.steps, step_budget.learn_seconds
            end = min(last_step, 2 * first + 2)
            while step_budget.steps < end and step_budget.goes_on:
                step_budget.learn(end)
            steps, taken = step_budget.steps - first, step_budget.learn_seconds - began
            step_seconds, bursts = min(step_seconds, taken / max(1, steps)), bursts + 1
            # The first bursts pay for an environment's first reset.
            if bursts >= _FEWEST_BURSTS and 2 * steps * step_seconds >= seconds:
                break
        return step_seconds if 0 < step_seconds < math.inf else seconds


def _greatest(messages: list[Message]) -> Message:
    figures = functools.reduce(np.maximum, [message.parts[0] for message in messages])
    return messages[0]._replace(parts=[figures])


def compile_sharing(worker: Worker, group: GroupConfig) -> None:
    """Run the kernels of an exchange on scratch tables, so that no clock sees them compile."""
    kinds = {WeightDeltas, *map(type, worker.trackers)}  # calibration itself sends weights
    for kind in kinds:
        scratch = kind(Estimates(8), group) if issubclass(kind, WeightDeltas) else None
        (scratch or CountDeltas(Tallies(1))).compile_kernels()
    worker.agent.knowledge()
    worker.agent.on_merged()
