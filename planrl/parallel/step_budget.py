"""Spends one agent's budget, in bursts, and keeps its learning curve."""

import time
from collections.abc import Callable
from typing import Any

from planrl.agents.base import Agent
from planrl.parallel.endpoint import Endpoint
from planrl.parallel.settings import Budget

CURVE_POINTS = 100
CURVE_COLUMNS = (
    "steps",
    "seconds",
    "episodes",
    "finished_steps",
    "finished_return",
    "probe",
    "reward",
)

# Stands for the length of a timed run until there is a rate to judge by.
_UNKNOWN = 2**60
_FEWEST_STEPS_TO_TIME = 8

# Between bursts the transport sees Ctrl-C and moves messages on.
_BURST_SECONDS = 0.02

Probe = Callable[[Agent], float]


class StepBudget:
    """A budget in seconds is one in steps, whose `total` is estimated afresh as the run goes on.

    Nothing that affects learning depends on where a burst ends, since that varies from run to run.
    """

    _SAVED = ("start", "steps", "total", "mark", "learn_seconds", "reserve_seconds", "curve")

    def __init__(
        self, agent: Agent, endpoint: Endpoint, budget: Budget, probe: Probe | None
    ) -> None:
        self.agent, self._endpoint, self.budget, self._probe = agent, endpoint, budget, probe
        self.start = agent.steps
        self.steps = 0  # in this run
        self.total = _UNKNOWN if budget.steps is None else int(budget.steps)
        self.mark = 0  # the step at which to look at the clock and the curve again
        self.learn_seconds = 0.0
        self.reserve_seconds = 0.0  # of a timed budget, kept back for the last exchange
        self.curve: list[list[float]] = []  # rank 0 alone keeps one
        self._burst = 64
        # Makes up for the reward of an episode that was abandoned on resuming.
        self._reward_offset = 0.0

    @property
    def spent(self) -> bool:
        """Whether the budget is used up."""
        return self.steps >= self.total

    @property
    def share_done(self) -> float:
        """From 0 to 1."""
        return self.steps / self.total if self.total else 1.0

    def learn(self, until: int) -> None:
        """Learn for one burst, which stops at step `until` at the latest."""
        if self.steps == self.mark:
            self._take_stock()
        steps = min(until, self.mark, self.total, self.steps + self._burst) - self.steps
        if steps <= 0:
            return
        began = time.perf_counter()
        try:
            self.agent.advance(steps, self.start + self.total if self.budget.decays else _UNKNOWN)
        except BaseException:
            self.steps = self.agent.steps - self.start  # so that a checkpoint is still true
            raise
        seconds = time.perf_counter() - began
        self.steps += steps
        self.learn_seconds += self._endpoint.charge_steps(steps, seconds)
        if seconds > _BURST_SECONDS:
            self._burst = max(1, steps // 2)
        elif steps == self._burst:
            self._burst *= 2

    def exchanged(self, seconds: float) -> None:
        """Note that an exchange has just taken that long."""
        if self.budget.seconds and self.steps and not self.spent:
            self.reserve_seconds += (seconds - self.reserve_seconds) / 4
            self._estimate(self.budget.seconds)

    def close(self) -> None:
        """Put the last point on the curve."""
        if self._endpoint.rank == 0:
            del self.curve[CURVE_POINTS:]
            self._plot(CURVE_POINTS + 1)

    def state(self) -> dict[str, Any]:
        """Return the counters, as JSON can hold them."""
        return {**{name: getattr(self, name) for name in self._SAVED}, "reward": self._reward}

    def restore(self, state: dict[str, Any]) -> None:
        """Undo `state`."""
        for name in self._SAVED:
            setattr(self, name, state[name])
        # Format 1 has no column for the reward, and counted it only as episodes ended.
        self.curve = [[*point, point[4]][: len(CURVE_COLUMNS)] for point in self.curve]
        self._reward_offset = state.get("reward", self._reward) - self._reward

    @property
    def _reward(self) -> float:
        return self.agent.simulator.total_reward + self._reward_offset

    def _take_stock(self) -> None:
        if self.budget.seconds:
            if self.steps:
                self._estimate(self.budget.seconds)
            point = int(CURVE_POINTS * self._endpoint.now() / self.budget.seconds)
            stride = min(self.total // CURVE_POINTS, self.steps + _FEWEST_STEPS_TO_TIME)
            self.mark = self.steps + max(1, stride)
        elif self._endpoint.rank == 0 and self.total:
            point = (CURVE_POINTS * (self.steps + 1) - 1) // self.total
            self.mark = (point + 1) * self.total // CURVE_POINTS
        else:
            point, self.mark = 0, _UNKNOWN
        if self._endpoint.rank == 0:
            self._plot(min(point + 1, CURVE_POINTS))

    def _estimate(self, seconds: float) -> None:
        now = self._endpoint.now()
        remaining = max(0.0, seconds - self.reserve_seconds - now)
        self.total = self.steps + int(remaining * self.steps / now)

    def _plot(self, points: int) -> None:
        """Fill the curve up to that many points with the present state."""
        if len(self.curve) >= points:
            return
        score, simulator = 0.0, self.agent.simulator
        if self._probe:
            with self._endpoint.taking_break():
                score = float(self._probe(self.agent))
        totals = simulator.episodes, simulator.finished_steps, simulator.finished_return
        point = [self.steps, self._endpoint.now(), *totals, score, self._reward]
        self.curve += [point] * (points - len(self.curve))
