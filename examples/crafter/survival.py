"""A model of Crafter: what is true, what to aim for next, and where each operator may act.

The planner works out what to gather and make. How to move, dig, fight, place and craft is learned.
"""

from pathlib import Path

import numpy as np
from game import KIND, Crafter, score

import planrl

SOURCES = {"rock": "stone", "coal-seam": "coal", "iron-seam": "iron", "diamond-seam": "diamond"}
THINGS = {name: KIND[kind] for name, kind in SOURCES.items()}
THINGS |= {
    k: KIND[k] for k in ("tree", "water", "cow", "zombie", "skeleton", "plant", "ripe-plant")
}


def any_of(observation, *kinds):
    table = np.zeros(len(KIND), bool)
    table[[KIND[kind] for kind in kinds]] = True
    return table[observation["map"]]


def ground(observation):
    return any_of(observation, "grass", "sand", "path")


def beside(cells, corners=False):
    """Return the cells that are, or touch, any of these."""
    wide = cells.copy()
    wide[1:] |= cells[:-1]
    wide[:-1] |= cells[1:]
    rows = wide.copy() if corners else cells
    wide[:, 1:] |= rows[:, :-1]
    wide[:, :-1] |= rows[:, 1:]
    return wide


def distance(observation, cells):
    x, y = observation["position"]
    xs, ys = np.divmod(np.flatnonzero(cells), 64)
    return (abs(xs - x) + abs(ys - y)).min(initial=99)


def away(observation, thing):
    return distance(observation, observation["map"] == THINGS[thing])


def by_table(observation, args=()):
    return beside(any_of(observation, "table"), corners=True)


def in_workshop(observation, args=()):
    by_furnace = beside(any_of(observation, "furnace"), corners=True)
    return (
        by_table(observation) & by_furnace & any_of(observation, "grass", "sand", "path", "stone")
    )


def label(observation):
    have, done = observation["inventory"], observation["achievements"]
    counts = np.bincount(observation["map"].ravel(), minlength=len(KIND))
    atoms = {("seen", thing) for thing, kind in THINGS.items() if counts[kind]}
    # It is quicker to build anew than to go a long way back.
    if counts[KIND["table"]] and distance(observation, any_of(observation, "table")) < 12:
        atoms.add(("seen", "table"))
    if counts[KIND["furnace"]] and distance(observation, in_workshop(observation)) < 24:
        atoms.add(("seen", "workshop"))
    if not observation["asleep"]:
        atoms.add(("awake",))
    numbers = {("have", item): count for item, count in have.items() if item != "health"}
    numbers |= {("defeated", foe): done[f"defeat_{foe}"] for foe in ("zombie", "skeleton")}
    numbers |= {
        ("have", "hands"): 1,
        ("walls",): done["place_stone"],
        ("wakings",): done["wake_up"],
    }
    return atoms | {("=", term, value) for term, value in numbers.items()}


def goal(observation):
    return {next(wishes(observation), ("awake",))}


def wishes(observation):
    """Yield what is worth aiming for, the most pressing first."""
    have, done = observation["inventory"], observation["achievements"]

    def more(item):
        return ">=", ("have", item), have[item] + 1

    def defeat(foe):
        return ">=", ("defeated", foe), done[f"defeat_{foe}"] + 1

    def near(thing, steps):
        return away(observation, thing) <= steps

    if observation["asleep"]:
        yield ("awake",)
    if near("zombie", 2):
        yield defeat("zombie")
    if near("skeleton", 2 if done["defeat_skeleton"] else 5) and have["health"] > 4:
        yield defeat("skeleton")
    if have["drink"] < 4 or (have["drink"] < 9 and near("water", 9 - have["drink"])):
        yield more("drink")
    if have["food"] < 9 and near("ripe-plant", 20):
        yield more("food")
    if have["food"] < 4 or (have["food"] < 8 and near("cow", 9 - have["food"])):
        yield more("food")
    is_safe = observation["daylight"] > 0.75 and not near("zombie", 9) and not near("skeleton", 7)
    if have["energy"] < 2 or (is_safe and have["energy"] < (6 if done["wake_up"] else 9)):
        yield ">=", ("wakings",), done["wake_up"] + 1
    if have["wood"] < 9 and near("tree", 2 + (have["wood"] < 5) * 3):
        yield more("wood")
    for ore, tool in (("coal", "wood_pickaxe"), ("iron", "stone_pickaxe")):
        if have[tool] and have[ore] < 2 and near(f"{ore}-seam", 5):
            yield more(ore)
    for tool in ("wood_pickaxe", "wood_sword"):
        if not have[tool]:
            yield more(tool)
    if not done["place_plant"]:
        yield "seen", "plant"
    for tool in ("stone_sword", "stone_pickaxe"):
        if not have[tool]:
            yield more(tool)
    if not done["place_stone"]:
        yield ">=", ("walls",), 1
    if not done["collect_coal"]:
        yield more("coal")
    if (
        not done["place_furnace"]
        and have["stone"] >= 4
        and distance(observation, any_of(observation, "table")) < 4
    ):
        yield "seen", "workshop"
    for tool in ("iron_sword", "iron_pickaxe"):
        if not have[tool]:
            yield more(tool)
    if not done["collect_diamond"]:
        yield more("diamond")
    for foe in ("skeleton", "zombie"):
        yield defeat(foe)


def scene(observation):
    return observation["map"], observation["position"], observation["heading"]


def first_argument(observation, args):
    return observation["map"] == THINGS[args[0]]


def frontier(observation, args):
    """Ores and skeletons are found in the mountains, and all else in the open."""
    unseen, rocky = any_of(observation, "unseen"), args[0] in (*SOURCES, "skeleton")
    likely = unseen & beside(
        any_of(observation, *(["stone", "path"] if rocky else ["grass", "sand"]))
    )
    return likely if likely.any() else unseen & beside(ground(observation))


def here(observation, args):
    return [observation["position"]]


def cells_of(*kinds):
    return lambda observation, args: any_of(observation, *kinds)


TARGETS = {
    "look-for": frontier,
    "collect": first_argument,
    "fight": first_argument,
    "hunt": cells_of("cow"),
    "harvest": cells_of("ripe-plant"),
    "find-sapling": cells_of("grass"),
    "place-plant": cells_of("grass"),
    "place-stone": cells_of("grass", "sand", "path"),
    "place-table": cells_of("grass", "sand", "path"),
    "place-furnace": lambda observation, args: by_table(observation) & ground(observation),
    "lie-down": here,
    **{
        f"make-{kind}-{tool}": by_table
        for kind in ("wood", "stone")
        for tool in ("pickaxe", "sword")
    },
    **{f"make-iron-{tool}": in_workshop for tool in ("pickaxe", "sword")},
}
skills = {name: planrl.Spatial(scene, targets) for name, targets in TARGETS.items()}
# A sleeper cannot move, which must not be mistaken for what its actions do when it is awake.
skills["wake"] = planrl.Spatial(lambda observation: ([0], 0, None), lambda observation, args: [0])
model = planrl.SymbolicModel(
    Path(__file__).with_name("domain.pddl"),
    Path(__file__).with_name("problem.pddl"),
    label=label,
    goal=goal,
    abstraction=skills,
)

if __name__ == "__main__":
    agent, env, ends = planrl.PlanQ(Crafter(), model, seed=0).learn(30_000), Crafter(), []
    for seed in range(10):
        (observation, _), is_over = env.reset(seed=seed), False
        while not is_over:
            observation, _, dead, timed_out, _ = env.step(agent.act(observation))
            is_over = dead or timed_out
        ends.append(observation["achievements"])
    print(f"{agent.report()}\nscore on 10 new worlds: {score(ends)[0]:.1f}")
