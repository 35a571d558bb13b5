"""One agent learns Office World's four errands. Learned costs pick the right coffee machine."""

from pathlib import Path

from world import ERRANDS, PLACES, START, OfficeWorld, deeds_done

import planrl

PATROL = 3
NAMES = {START: "start", **{cell: place for place, cell in PLACES.items()}}
WANTS = {("wants-coffee",), ("wants-mail",)}


def label(observation):
    x, y, errand, progress = observation
    done = deeds_done(errand, progress)
    atoms = {("at", NAMES[x, y])} if (x, y) in NAMES else set()
    if errand == PATROL:
        return atoms | {("seen", place) for place in ["start", *done]}
    atoms |= {(f"wants-{deed}",) for deed in ERRANDS[errand].keys() - done - {"office"}}
    return atoms | ({("delivered",)} if "office" in done else set())


def goal(observation):
    return {("seen", "d") if observation[2] == PATROL else ("delivered",)}


def position(observation, args):
    return observation[:2]


def position_and_target(observation, args):
    return *observation[:2], args[1]


model = planrl.SymbolicModel(
    Path(__file__).with_name("domain.pddl"),
    Path(__file__).with_name("problem.pddl"),
    label=label,
    goal=goal,
    abstraction={
        "get-coffee": position_and_target,
        "get-mail": position,
        "deliver": position,
        "patrol": position_and_target,
    },
    # Every operator loses (at ?from) with its first step, and goes on all the same.
    invariant={
        "get-coffee": lambda atoms, args: ("wants-coffee",) in atoms,
        "get-mail": lambda atoms, args: ("wants-mail",) in atoms,
        "deliver": lambda atoms, args: not WANTS & atoms and ("seen", "start") not in atoms,
        "patrol": lambda atoms, args: ("seen", args[0]) in atoms and ("seen", args[1]) not in atoms,
    },
)

if __name__ == "__main__":
    agent = planrl.PlanQ(OfficeWorld(), model, seed=0).learn(8_000)
    print(agent.report())
    print("Steps for each errand:", planrl.evaluate(agent, episodes=4).lengths.tolist())
