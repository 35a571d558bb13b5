"""Keeps the learning curve of a group's first agent."""

from collections.abc import Callable
from typing import Any

from planrl.agents.base import Agent
from planrl.parallel.endpoint import Endpoint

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

Probe = Callable[[Agent], float]


class CurveRecorder:
    """A point holds running totals, at 0%, 1%, ... 100% of the budget. Other ranks record none."""

    def __init__(
        self, agent: Agent, endpoint: Endpoint, probe: Probe | None, samples: bool
    ) -> None:
        self._agent, self._endpoint, self._probe = agent, endpoint, probe
        self.is_recording = endpoint.rank == 0
        self.samples = samples and self.is_recording
        """Whether learning is to stop at each point."""
        self.points: list[list[float]] = []
        # Makes up for the reward of an episode that was abandoned on resuming.
        self._reward_offset = 0.0

    def reach(self, percent: int, steps: int) -> None:
        """Give the present state to every point up to `percent` that is still missing."""
        if self.is_recording and len(self.points) <= min(percent, CURVE_POINTS - 1):
            self.points += [self._point(steps)] * (
                min(percent + 1, CURVE_POINTS) - len(self.points)
            )

    def close(self, steps: int) -> None:
        """Add the last point."""
        if self.is_recording:
            del self.points[CURVE_POINTS:]
            self.points += [self._point(steps)] * (CURVE_POINTS + 1 - len(self.points))

    def state_dict(self) -> dict[str, Any]:
        """Return all that `load_state_dict` needs, as JSON can hold it."""
        return {"curve": self.points, "reward": self._reward}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Undo `state_dict`, once the agent has been restored."""
        # Format 1 has no column for the reward, and counted it only as episodes ended.
        self.points = [[*point, point[4]][: len(CURVE_COLUMNS)] for point in state["curve"]]
        self._reward_offset = state.get("reward", self._reward) - self._reward

    @property
    def _reward(self) -> float:
        return self._agent.simulator.total_reward + self._reward_offset

    def _point(self, steps: int) -> list[float]:
        score, simulator = 0.0, self._agent.simulator
        if self._probe:
            with self._endpoint.taking_break():
                score = float(self._probe(self._agent))
        totals = simulator.episodes, simulator.finished_steps, simulator.finished_return
        return [steps, self._endpoint.now(), *totals, score, self._reward]
