"""The results of a study, summed up over its runs."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.experiments.statistics import mean_and_margin, plain, summarise
from planrl.experiments.studies import REWARD_PER_STEP, Run, Study


@dataclass(frozen=True)
class Results:
    """The runs of a study, in order."""

    study: Study
    runs: list[Run]
    agent: Agent | None = None
    """Of the first run."""
    agent_file: Path | None = None
    """Where that agent is, if it was saved."""
    failures: list[str] = field(default_factory=list)
    """What could not be saved, and why."""

    @property
    def steps(self) -> int:
        """For each agent and run."""
        return round(statistics.fmean(run.steps for run in self.runs))

    @property
    def seconds(self) -> float:
        """For each run: learning and merging, but not compiling or scoring."""
        return statistics.fmean(run.seconds for run in self.runs)

    def scores(self, name: str) -> list[float]:
        """Return one figure of each run."""
        return [run.scores[name] for run in self.runs]

    def mean(self, name: str) -> float:
        """Return the mean of one figure over the runs."""
        return statistics.fmean(self.scores(name))

    def summary(self) -> dict[str, Any]:
        """Return the figures that every learning command reports, as JSON.

        Automatic settings may differ between runs; `period` and `message_size` are the first's.
        """
        group, runs = self.study.group, self.runs
        return {
            "agents": group.agents,
            "method": group.method,
            "transport": runs[0].transport or group.transport,
            "clock": "simulated" if group.network else "real",
            "runs": len(runs),
            "steps": self.steps,
            "learn_seconds": self.seconds,
            "steps_per_second": self.steps / self.seconds if self.seconds else 0.0,
            "communication_share": statistics.fmean(run.communication_share for run in runs),
            "period": runs[0].period,
            "message_size": runs[0].message_size,
            "scores": {
                name: {**summarise(self.scores(name)), "runs": self.scores(name)}
                for name in runs[0].scores
                if all(name in run.scores for run in runs)  # an earlier release's may have fewer
            },
        }

    def curve(self) -> dict[str, Any]:
        """Return the mean learning curve with its 95% margin, as `plots.draw` takes a line.

        If some run ended no episode in its first half, the curve is of the reward per step.
        """
        budget, label = self.study.budget, self.study.curve
        curves = [run.curve for run in self.runs]
        rates = [run.rewards_per_step for run in self.runs]
        if all(rates) and any(curve[len(curve) // 2] is None for curve in curves):
            label, curves = REWARD_PER_STEP, rates
        mean, margin = mean_and_margin(np.array(curves, float))
        clock = "simulated seconds" if self.study.group.network else "seconds"
        return {
            "x_label": clock if budget.seconds else "steps per agent",
            "y_label": label,
            "x": np.linspace(0, budget.seconds or budget.steps or 0, len(mean)).tolist(),
            "y": plain(mean),
            "low": plain(mean - margin),
            "high": plain(mean + margin),
        }
