"""Sets the automatic period and message size beside the best of a 4 x 4 grid of hand settings.

    python benchmarks/auto_tuning.py ethernet|infiniband [TASK ...]     16 simulated agents
    mpiexec -n 2 python benchmarks/auto_tuning.py mpi grid-high         real ranks and real time

The measure is the least time in which the median run reaches the task's target. To search all 16
cells would take hours, so they are first screened at one budget, the shortest at which any of them
succeeds, and the grid is moved until the best is not on its edge. The two best are then searched,
with other seeds than those that picked them.

TASK is one of the five benchmark tasks, on which the constants of `auto` were fitted, or of
`HELD_OUT`, on which they were not. By default it is each of the latter.
"""

import itertools
import math
import statistics
import sys

import gymnasium
import learner_tasks

import planrl
from planrl.agents.tasks import TASKS
from planrl.errors import LimitError
from planrl.experiments.benchmark_tasks import task_study
from planrl.experiments.budgets import BudgetSearch
from planrl.experiments.runner import Runner
from planrl.experiments.studies import Study
from planrl.parallel.job import current_world
from planrl.parallel.settings import NETWORKS, GroupConfig, LearningBudget

PERIODS = [round(step * 10**power) for power in range(7) for step in (1, 3)]
SIZES = [4**power for power in range(11)]

# Runs to screen a cell, and to search it. Grid-high's runs are long, and much alike.
RUNS = {"grid-high": (3, 7), "grid-low": (20, 41), "mountain-car": (20, 61)}
USUAL_RUNS = (11, 21)

# A default learner, its environment, steps in which one agent learns it, a target for the mean
# return, and how that is measured.
HELD_OUT = {
    "taxi": (
        planrl.QLearning,
        lambda: planrl.compile_table(gymnasium.make("Taxi-v4")),
        200_000,
        7.0,
        {"episodes": 100},
    ),
    "inventory": (
        planrl.QLearning,
        learner_tasks.inventory,
        200_000,
        33_000,
        {"episodes": 1, "max_steps": 2000},
    ),
    "docking": (planrl.Sarsa, learner_tasks.docking, 100_000, -45, {"episodes": 20}),
}


def study_of(name, budget_for, group):
    if name in TASKS:
        return task_study(name, budget_for(TASKS[name].steps), group)
    learner, make_env, steps, target, scoring = HELD_OUT[name]
    env = make_env()
    return Study(
        lambda seed, rank: learner(env, seed, rank=rank),
        lambda agent, seed: {"return": planrl.evaluate(agent, seed=1, **scoring).mean_return},
        budget_for(steps),
        group,
        target=target,
    )


class Contest:
    def __init__(self, domain, cluster):
        def budget_for(steps):
            return LearningBudget(
                seconds=2 if cluster == "mpi" else 2 * steps * group.cluster.step_seconds
            )

        group = (
            GroupConfig(transport="mpi") if cluster == "mpi" else GroupConfig(16, network=cluster)
        )
        self.study = study_of(domain, budget_for, group)
        self.screening_runs, self.runs = RUNS.get(domain, USUAL_RUNS)

    def search(self, study):
        return BudgetSearch(study, study.target, Runner(processes=1))

    def least(self, **settings):
        search = self.search(self.study.changed(runs=self.runs, **settings))
        try:
            return search.trials[search.lowest_rung(precision=2)]
        except LimitError:
            return None

    def merit(self, cell, seconds):
        """The share of runs on target, and then the median score."""
        settings = {"period": PERIODS[cell[0]], "message_size": SIZES[cell[1]]}
        study = self.study.changed(
            budget=LearningBudget(seconds=seconds), runs=self.screening_runs, seed=1, **settings
        )
        trial = self.search(study).attempt(0)
        sign = -1 if study.lower_is_better else 1
        scores = [-math.inf if score is None else sign * score for score in trial.scores]
        return trial.hits / len(scores), statistics.median(scores)

    def screen(self, corner, seconds):
        """Return the cells of a grid, best first, and the grid's corner."""
        merits = {}
        for _ in range(5):
            rows, columns = (range(first, first + 4) for first in corner)
            cells = list(itertools.product(rows, columns))
            merits |= {cell: self.merit(cell, seconds) for cell in cells if cell not in merits}
            cells.sort(key=lambda cell: (merits[cell], inside(cell, corner)), reverse=True)
            if merits[cells[0]][0] <= 0.5:
                return self.screen(corner, seconds * 1.2)
            if inside(cells[0], corner):
                break
            corner = around(cells[0], corner)
        return cells, corner


def inside(cell, corner):
    return all(0 < index - first < 3 for index, first in zip(cell, corner, strict=True))


def around(cell, corner):
    """Move a grid as little as puts `cell` inside it."""
    moved = [
        min(max(first, index - 2), index - 1) for index, first in zip(cell, corner, strict=True)
    ]
    return max(0, min(moved[0], len(PERIODS) - 4)), max(0, min(moved[1], len(SIZES) - 4))


def compare(domain, cluster):
    contest = Contest(domain, cluster)
    auto = contest.least()
    if not auto:
        return f"{domain}, {cluster}: auto does not reach the target"
    # Where auto chooses not to share, begin with the longest periods that do.
    period, size = auto.period, auto.message_size
    if cluster in NETWORKS and period > auto.budget / NETWORKS[cluster].step_seconds:
        period, size = auto.budget / NETWORKS[cluster].step_seconds / 3, 64
    below = sum(each <= period for each in PERIODS), sum(each <= size for each in SIZES)
    cells, corner = contest.screen([max(0, index - 2) for index in below], 0.85 * auto.budget)
    found = {
        cell: contest.least(period=PERIODS[cell[0]], message_size=SIZES[cell[1]])
        for cell in cells[:2]
    }
    cell = min(found, key=lambda cell: found[cell].budget if found[cell] else math.inf)
    best, grid = found[cell], (PERIODS[corner[0] :][:4], SIZES[corner[1] :][:4])
    if not best:
        return f"{domain}, {cluster}: auto {auto.budget:.4f} s; the hand settings fail"
    return (
        f"{domain}, {cluster}: auto ({auto.period}, {auto.message_size}) {auto.budget:.4f} s, "
        f"best by hand ({best.period}, {best.message_size}) {best.budget:.4f} s, "
        f"ratio {auto.budget / best.budget:.2f}; grid {grid}"
        + ", best on its edge"
        * (not inside(cell, corner))
    )


def main(cluster="ethernet", *domains):
    world = current_world(mpi=cluster == "mpi")
    with world.guard():
        for domain in domains or HELD_OUT:
            line = compare(domain, cluster)
            if world.rank == 0:
                print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
