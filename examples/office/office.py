"""One agent learns Office World's four errands. Learned costs pick the right coffee machine."""

from pathlib import Path

from world import ERRANDS, PLACES, START, OfficeWorld, deeds_done

import planrl

NAMES = {START: "start", **{cell: place for place, cell in PLACES.items()}}


def label(observation):
    x, y, errand, progress = observation
    atoms = {("running", f"e{errand}"), *(("done", deed) for deed in deeds_done(errand, progress))}
    return atoms | {("at", NAMES[x, y])} if (x, y) in NAMES else atoms


def goal(observation):
    *_, last_deed = ERRANDS[observation[2]]
    return {("done", last_deed)}


model = planrl.SymbolicModel(
    Path(__file__).with_name("domain.pddl"),
    Path(__file__).with_name("problem.pddl"),
    label=label,
    goal=goal,
    abstraction={"walk": lambda observation, args: (*observation[:2], args[1])},
    # A walk loses (at ?from) with its first step, and goes on all the same.
    invariant={"walk": lambda atoms, args: True},
)

if __name__ == "__main__":
    agent = planrl.PlanQ(OfficeWorld(), model, seed=0).learn(8_000)
    print(agent.report())
    print("Steps for each errand:", planrl.evaluate(agent, episodes=4).lengths.tolist())
