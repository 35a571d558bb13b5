"""The results of a study, summed up over its runs."""

import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.experiments.statistics import mean_and_margin, plain, summarise
from planrl.experiments.studies import Run, Study


@dataclass(frozen=True)
class Results:
    """The runs of a study, in order."""

    study: Study
    runs: list[Run]
    agent: Agent | None = None
    """Of the first run."""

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
            "transport": group.transport,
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
            },
        }

    def curve(self) -> dict[str, Any]:
        """Return the mean learning curve with its 95% margin, as `plots.draw` takes a line."""
        budget = self.study.budget
        mean, margin = mean_and_margin(np.array([run.curve for run in self.runs], float))
        clock = "simulated seconds" if self.study.group.network else "seconds"
        return {
            "x_label": clock if budget.seconds else "steps per agent",
            "y_label": self.study.curve,
            "x": np.linspace(0, budget.seconds or budget.steps or 0, len(mean)).tolist(),
            "y": plain(mean),
            "low": plain(mean - margin),
            "high": plain(mean + margin),
        }
