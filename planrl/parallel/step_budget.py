"""Spends one agent's budget, in bursts."""

import time
from typing import Any

from planrl.agents.base import Agent
from planrl.agents.callbacks import Callback
from planrl.agents.schedule import is_short, receding_total
from planrl.parallel.curve import CURVE_POINTS, CurveRecorder
from planrl.parallel.endpoint import Endpoint
from planrl.parallel.settings import LearningBudget

# Stands for the length of a timed run until there is a rate to judge by.
_UNKNOWN = 2**60
_FEWEST_STEPS_TO_TIME = 8

# Between bursts the transport sees Ctrl-C and moves messages on.
_BURST_SECONDS = 0.02
_BURST_GROWTH = 8


class StepBudget:
    """A budget in seconds is one in steps, whose `total` is estimated afresh as the run goes on.

    Nothing that affects learning depends on where a burst ends, since that varies from run to run.
    """

    _SAVED = ("start", "steps", "total", "mark", "learn_seconds", "reserve_seconds")

    def __init__(
        self, agent: Agent, endpoint: Endpoint, budget: LearningBudget, curve: CurveRecorder
    ) -> None:
        self.agent, self._endpoint, self.budget = agent, endpoint, budget
        self.curve = curve
        self.start = agent.steps
        self.steps = 0  # in this run
        self.total = _UNKNOWN if budget.steps is None else int(budget.steps)
        self.mark = 0  # the step at which to look at the clock and the curve again
        self.learn_seconds = 0.0
        self.reserve_seconds = 0.0  # of a timed budget, kept back for the last exchange
        self._series_start = agent.series_start or agent.steps
        self._burst = _BURST_GROWTH
        self.callback: Callback | None = None
        self.every = _UNKNOWN  # steps between two calls of it
        self.is_stopped = False  # by the callback

    @property
    def spent(self) -> bool:
        """Whether the budget is used up."""
        return self.steps >= self.total

    @property
    def goes_on(self) -> bool:
        """Whether `learn` would take more steps."""
        return not (self.spent or self.is_stopped)

    @property
    def share_done(self) -> float:
        """From 0 to 1."""
        return self.steps / self.total if self.total else 1.0

    def learn(self, until: int) -> None:
        """Learn for one burst, which stops at step `until` at the latest."""
        first, began, seconds = self.steps, time.perf_counter(), 0.0
        end = min(until, first + self._burst)
        while True:
            if self.steps == self.mark:
                self._take_stock()
            due = self.steps + self.every - self.steps % self.every
            if (steps := min(end, self.mark, self.total, due) - self.steps) <= 0 or self.is_stopped:
                break
            seconds = self._advance(steps) - began
            if self.callback and self.steps == due:
                self.is_stopped = not self.agent.run_callback(self.callback)
            if self.steps >= min(end, self.total) or seconds > _BURST_SECONDS:
                break
        if seconds > _BURST_SECONDS or self.steps - first == self._burst:
            growth = _BURST_SECONDS / max(2 * seconds, _BURST_SECONDS / _BURST_GROWTH)
            self._burst = max(1, int((self.steps - first) * growth))

    def exchanged(self, seconds: float) -> None:
        """Note that an exchange has just taken that long."""
        if self.budget.seconds and self.steps and not self.spent:
            self.reserve_seconds += (seconds - self.reserve_seconds) / 4
            self._estimate(self.budget.seconds)

    def state_dict(self) -> dict[str, Any]:
        """Return the counters and the curve, as JSON can hold them."""
        counters = {name: getattr(self, name) for name in self._SAVED}
        return {**counters, "series_start": self._series_start, **self.curve.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Undo `state_dict`."""
        for name in self._SAVED:
            setattr(self, name, state[name])
        self._series_start = state.get("series_start", self.start)  # format 1 has none
        self.curve.load_state_dict(state)

    def _advance(self, steps: int) -> float:
        """Take `steps` steps, and return the real time at their end."""
        zero_at, began = self._follow_schedule(), time.perf_counter()
        try:
            self.agent.advance(steps, zero_at)
        except BaseException:
            self.steps = self.agent.steps - self.start  # so that a checkpoint is still true
            raise
        ended = time.perf_counter()
        self.steps += steps
        self.learn_seconds += self._endpoint.charge_steps(steps, ended - began)
        return ended

    def _follow_schedule(self) -> int:
        """Return the agent's step at which rates reach zero, as `Agent.learn` would choose it."""
        if not self.budget.decays:
            return _UNKNOWN
        if not self.start:
            return self.total
        # Until a timed run's length is known, what has been learned is not to be shaken up.
        end = self.start + (self.mark if self.total == _UNKNOWN else self.total)
        short = is_short(self.start, end)
        self.agent.series_start = self._series_start if short else 0
        return receding_total(self.start, end, self._series_start) if short else end

    def _take_stock(self) -> None:
        percent = 0
        if self.budget.seconds:
            if self.steps:
                self._estimate(self.budget.seconds)
            percent = int(CURVE_POINTS * self._endpoint.now() / self.budget.seconds)
            stride = min(self.total // CURVE_POINTS, self.steps + _FEWEST_STEPS_TO_TIME)
            self.mark = self.steps + max(1, stride)
        elif self.curve.samples and self.total:
            percent = (CURVE_POINTS * (self.steps + 1) - 1) // self.total
            self.mark = (percent + 1) * self.total // CURVE_POINTS
        else:
            self.mark = _UNKNOWN
        self.curve.reach(percent, self.steps)

    def _estimate(self, seconds: float) -> None:
        now = self._endpoint.now()
        remaining = max(0.0, seconds - self.reserve_seconds - now)
        self.total = self.steps + int(remaining * self.steps / now)
