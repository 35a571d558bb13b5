"""Times exchanges at a million weights, and simulated groups of growing size, in CPU time.

python benchmarks/merging.py
"""

import statistics
import time

import numpy as np

import planrl
from planrl.agents.knowledge import Estimates
from planrl.agents.tasks import TASKS
from planrl.parallel.deltas import EVERYTHING
from planrl.parallel.protocols import make_tracker
from planrl.parallel.settings import GroupConfig

WEIGHTS, MESSAGE_SIZE = 1_000_000, 1000


def exchange(method, shares):
    if method == "async":
        for share, rows in zip(
            shares[::-1], [s.encode_broadcast(MESSAGE_SIZE) for s in shares], strict=True
        ):
            share.apply_broadcast(rows)
        return
    offers = [
        share.encode_sync(MESSAGE_SIZE if method == "selective" else EVERYTHING) for share in shares
    ]
    for share, offer in zip(shares, offers, strict=True):
        share.apply_offers(offers, offer, EVERYTHING)


def dense_numpy(method, tables, references):
    """The papers' way: every exchange looks at every weight."""
    if method == "visit-count":
        for table in tables:
            visits = tables[0].visits + tables[1].visits
            total = tables[0].visits * tables[0].weights + tables[1].visits * tables[1].weights
            np.divide(total, visits, out=table.weights, where=visits > 0)
        return
    for table, reference in zip(tables, references, strict=True):
        largest = np.argpartition(-np.abs(table.weights - reference), MESSAGE_SIZE)[:MESSAGE_SIZE]
        reference[largest] = table.weights[largest]


def milliseconds_per_agent(work, tables, changed):
    """Every weight has changed once before, so there is a backlog to be kept in order."""
    random, times = np.random.default_rng(0), []
    for count in [WEIGHTS] + [changed] * 9:
        for table in tables:
            table.changes.drain()
            slots = random.choice(WEIGHTS, count, replace=False)
            table.weights[slots] += random.normal(size=count)
            table.visits[slots] += 1
            table.changes.slots[:count], table.changes.length = slots, count
            table.changes.listed[slots] = True
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return statistics.median(times[1:]) * 1e3 / len(tables)


def million_weights():
    print(f"One exchange of two agents with {WEIGHTS:,} weights, ms of CPU for each")
    for method in ("visit-count", "selective", "async"):
        for changed in (1000, 10_000, 100_000, 300_000, WEIGHTS):
            ours, peer = (time_exchange(method, changed, dense) for dense in (False, True))
            print(f"  {method:12} {changed:9,} changed: {ours:6.2f}; dense NumPy {peer:6.2f}")


def time_exchange(method, changed, dense):
    tables = [Estimates(WEIGHTS) for _ in range(2)]
    if dense:
        references = [np.zeros(WEIGHTS) for _ in tables]
        return milliseconds_per_agent(
            lambda: dense_numpy(method, tables, references), tables, changed
        )
    topology = "tree" if method == "visit-count" else "direct"  # as `auto` chooses
    shares = [make_tracker(table, GroupConfig(2, method, topology=topology)) for table in tables]
    return milliseconds_per_agent(lambda: exchange(method, shares), tables, changed)


def growing_groups():
    print("grid-low, 30,000 steps each, simulated: seconds of CPU")
    task, env = TASKS["grid-low"], TASKS["grid-low"].env()
    for method in ("visit-count", "selective", "async"):
        seconds = {}
        for agents in (2, 20, 200):
            began = time.process_time()
            planrl.train_group(
                lambda rank: task.agent(0, rank, env),
                30_000,
                agents=agents,
                method=method,
                period=task.period,
                message_size=task.message_size,
            )
            seconds[agents] = time.process_time() - began
        print(f"  {method:12} 20 agents {seconds[20]:.3f}, 200 agents {seconds[200]:.3f}")


def main():
    million_weights()
    growing_groups()


if __name__ == "__main__":
    main()
