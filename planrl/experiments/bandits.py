"""Kretchmar's experiment (2002, section 4): agents that share their pulls of the same bandit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from planrl.agents.bandit import BanditAgent
from planrl.agents.hyperparameters import check_room
from planrl.arguments import check_int
from planrl.domains.bandit import Bandits
from planrl.experiments.pool import OnlyHere, spread
from planrl.experiments.training import train
from planrl.jit import Floats
from planrl.jit.hashing import text_key
from planrl.parallel.resolve import core_count, place
from planrl.parallel.settings import GroupConfig, LearningBudget
from planrl.parallel.worker_group import WorkerGroup
from planrl.parallel.world import World

# A merge after every trial would be all overhead for one bandit, so runs go in batches of about
# this many arms, which still fit a processor's cache.
_BATCH_ARMS = 5_000


@dataclass(frozen=True)
class BanditExperiment:
    """Each run has a bandit of its own. The agents share every `period` trials."""

    agents: int | None = None
    arms: int = 10
    trials: int = 1000
    runs: int = 2000
    period: int = 1
    epsilon: float = 0.1
    seed: int = 0
    transport: str = "auto"

    def __post_init__(self) -> None:
        for name in ("arms", "trials", "runs", "period"):
            check_int(name, getattr(self, name), least=1)
        check_room((self.agents or 1) * (self.arms + self.trials), "agents x (arms + trials)")

    def perform(
        self, processes: int | None = None, progress: Callable[[float], None] = lambda share: None
    ) -> dict[str, Any]:
        """Return, by trial, the mean reward and the share of best arms, over runs and agents."""
        group = GroupConfig(self.agents, "visit-count", self.transport)
        group = place(group, LearningBudget(self.trials))
        size = max(1, _BATCH_ARMS // self.arms)
        progress = OnlyHere(progress)

        def batch(first: int) -> Floats:
            count = min(size, self.runs - first)
            return self._batch(
                group, first, count, lambda share: progress((first + share * count) / self.runs)
            )

        processes = (processes or core_count()) if group.transport == "simulated" else 1
        totals = np.sum(spread(batch, range(0, self.runs, size), World(), processes), axis=0)
        reward, optimal = totals.T / (self.runs * (group.agents or 1))
        return {
            "agents": group.agents,
            "transport": group.transport,
            "mean_reward": reward.tolist(),
            "optimal_action_rate": optimal.tolist(),
        }

    def _batch(
        self, group: GroupConfig, first: int, count: int, progress: Callable[[float], None]
    ) -> Floats:
        seed = text_key(f"{self.seed} {first}") % 2**53
        env = Bandits(self.arms, count, seed, scored=self.trials)
        workers = WorkerGroup(
            lambda rank: BanditAgent(env, seed, rank=rank, epsilon=self.epsilon),
            GroupConfig(group.agents, group.method, group.transport, period=self.period * count),
            LearningBudget(self.trials * count),
        )
        train(workers, progress=progress)
        scorecards = [Bandits.scorecard(agent.simulator.state) for agent in workers.agents]
        all_cards = [card for process in workers.world.allgather(scorecards) for card in process]
        return np.asarray(np.sum(all_cards, axis=0))


def panels(results: dict[str, dict[str, Any]]) -> dict[str, dict[str, dict[str, Any]]]:
    """Return the two curves of each of some named results, as `plots.draw` takes them."""
    return {
        title: {
            name: {
                "x_label": "trial",
                "y_label": title.lower(),
                "x": list(range(1, len(result[field]) + 1)),
                "y": result[field],
            }
            for name, result in results.items()
        }
        for title, field in [("Mean reward", "mean_reward"), ("Best arm", "optimal_action_rate")]
    }
