"""Gymnasium's Taxi, learned in 3,000 steps from two operators."""

from pathlib import Path

import gymnasium

import planrl

STANDS = ("red", "green", "yellow", "blue")
IN_TAXI = 4
decode = gymnasium.make("Taxi-v4").unwrapped.decode


def label(observation):
    _, _, passenger, _ = decode(observation)
    return {("riding",) if passenger == IN_TAXI else ("waiting", STANDS[passenger])}


def goal(observation):
    _, _, _, destination = decode(observation)
    return {("waiting", STANDS[destination])}


def view(observation, args):
    row, column, _, _ = decode(observation)
    return row, column, STANDS.index(args[0])


model = planrl.SymbolicModel(
    Path(__file__).with_name("domain.pddl"),
    Path(__file__).with_name("problem.pddl"),
    label=label,
    goal=goal,
    abstraction={"fetch": view, "deliver": view},
)

if __name__ == "__main__":
    agent = planrl.PlanQ(gymnasium.make("Taxi-v4"), model, seed=0).learn(3_000)
    print(agent.report())
    print(planrl.evaluate(agent, episodes=1000))
