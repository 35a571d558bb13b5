"""A group of Q-learners on Gymnasium's Taxi, one for each MPI rank.

mpiexec -n 4 python examples/mpi_group.py
"""

import gymnasium

import planrl


def make_agent(rank):
    # One seed for the whole group: the rank gives each agent its own random stream.
    return planrl.QLearning(gymnasium.make("Taxi-v4"), seed=0, rank=rank)


training = planrl.train_group(make_agent, steps=100_000, method="selective")

if training.rank == 0:
    group = training.group
    print(f"{group.agents} agents on {group.transport}, merging every {group.period} steps")
    print(f"mean return {planrl.evaluate(training.agent, episodes=300).mean_return:.2f}")
