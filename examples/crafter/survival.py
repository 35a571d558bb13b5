"""A model of Crafter: what is true, what to aim for next, and where each operator may act.

The planner works out what to gather and make. How to move, dig, fight, place and craft is learned.
Needs `pip install ".[examples]"`.
"""

from pathlib import Path

from game import Crafter, score
from geography import GROUND, SEAMS, Surroundings, beside

import planrl

THINGS = [*SEAMS, "tree", "water", "cow", "zombie", "skeleton", "ripe-plant"]


def label(observation):
    land, done = Surroundings(observation), observation["achievements"]
    sheltered, (to_plant, gaps) = land.is_sheltered(), land.garden()
    has_plant, in_garden = to_plant < (6 if gaps else 99), to_plant < 4 and not gaps
    truths = {
        **{("seen", thing): land.cells(thing).any() for thing in THINGS},
        # It is quicker to build anew than to go a long way back.
        ("seen", "table"): land.near("table", 9),
        ("seen", "workshop"): land.near("furnace", 20) and land.distance(land.workshop()) < 20,
        ("seen", "plant"): has_plant,
        ("asleep",) if observation["asleep"] else ("awake",): True,
        ("in", "shelter"): sheltered,
        ("in", "garden"): in_garden,
        ("gap", "shelter"): not sheltered and land.doorways(),
        ("gap", "garden"): has_plant and gaps,
        ("gap", "anywhere"): True,
    }
    numbers = {
        **{("have", item): count for item, count in observation["inventory"].items()},
        **{("defeated", foe): done[f"defeat_{foe}"] for foe in ("zombie", "skeleton")},
        ("have", "hands"): 1,
        ("walls", "anywhere"): done["place_stone"],
        ("walls", "shelter"): int(sheltered),
        ("walls", "garden"): 4 - len(gaps) if has_plant else 0,
        ("clock",): observation["clock"] if sheltered or in_garden else 0,
    }
    atoms = {atom for atom, holds in truths.items() if holds}
    return atoms | {("=", term, value) for term, value in numbers.items()}


def goal(observation):
    """Return the most pressing wish: to stay alive, or else the next achievement."""
    land, have, done = (
        Surroundings(observation),
        observation["inventory"],
        observation["achievements"],
    )
    clock, hour = observation["clock"], observation["clock"] % 300
    is_night, is_dusk = hour > 140 or hour < 15 < clock, 100 < hour <= 140
    is_fed, passing_time = min(have["food"], have["drink"]) > 0, (">=", ("clock",), clock + 1)

    def more(item):
        return ">=", ("have", item), have[item] + 1

    def defeat(foe):
        return ">=", ("defeated", foe), done[f"defeat_{foe}"] + 1

    def needs():
        if observation["asleep"]:
            yield ("awake",)
        if land.near("zombie", 1):
            yield defeat("zombie")
        if land.is_sheltered() and have["energy"] < 9:
            yield ("asleep",)
        is_hurt = is_fed and have["health"] < 6
        if land.is_sheltered() and (is_hurt or (is_night and (is_fed or have["health"] > 6))):
            yield passing_time
        if have["health"] > 4 and land.near("skeleton", 1 if done["defeat_skeleton"] else 4):
            yield defeat("skeleton")
        # The greater the need, and the nearer the night, the further it is worth going.
        for need, source in (("drink", "water"), ("food", "cow")):
            if have[need] < 9 and land.near(source, (9 - have[need]) * (1 + 2 * is_dusk)):
                yield more(need)
        if have["food"] < 9 and land.near("ripe-plant", 99):
            yield more("food")
        is_hunted = is_night and (hour > 165 or land.near("zombie", 9))
        must_hide = is_hunted or have["health"] < 4 or have["energy"] < 2
        if must_hide and is_fed and have["wood_pickaxe"] and land.can_hide():
            yield ">=", ("walls", "shelter"), 1
        yield from (more(need) for need in ("drink", "food") if have[need] < 4)
        may_nap = not (done["wake_up"] or is_night or land.near("zombie", 9))
        if have["energy"] < (9 if may_nap else 1):
            yield ("asleep",)

    def achievements():
        # What lies by the way is cheap now, and may be far away when a plan needs it.
        if have["wood"] < 9 and not have["iron_sword"] and land.near("tree", 3):
            yield more("wood")
        for ore, tool in (("coal", "wood_pickaxe"), ("iron", "stone_pickaxe")):
            if have[tool] and done[f"collect_{ore}"] < 2 and land.near(f"{ore}-seam", 5):
                yield more(ore)
        to_plant, gaps = land.garden()
        in_order = {
            "make_wood_pickaxe": more("wood_pickaxe"),
            "make_wood_sword": more("wood_sword"),
            "place_plant": ("seen", "plant"),
            "collect_stone": more("stone"),
            "make_stone_pickaxe": more("stone_pickaxe"),
            "make_stone_sword": more("stone_sword"),
            "place_stone": (">=", ("walls", "anywhere"), 1),
            **({"place_furnace": ("seen", "workshop")} if land.near("table", 4) else {}),
            "collect_coal": more("coal"),
            "collect_iron": more("iron"),
            "make_iron_pickaxe": more("iron_pickaxe"),
            **({"collect_diamond": more("diamond")} if land.near("diamond-seam", 99) else {}),
            "make_iron_sword": more("iron_sword"),
            # A plant ripens only with the agent nearby, and any creature would trample it.
            "eat_plant": (">=", ("walls", "garden"), 4) if gaps or to_plant == 99
            else ("in", "garden") if to_plant > 3 else passing_time,
        }  # fmt: skip
        in_order |= {f"defeat_{foe}": defeat(foe) for foe in ("skeleton", "zombie")}
        in_order.setdefault("collect_diamond", more("diamond"))
        yield from (wish for name, wish in in_order.items() if not done[name])

    return {next(needs(), None) or next(achievements(), defeat("zombie"))}


def scene(observation):
    return observation["map"], observation["position"], observation["heading"]


def named(land, thing, *others):
    """What stands next to a plant protects it, and so is left alone."""
    is_fence = thing in (*SEAMS, "tree") and land.near("plant", 99)
    return land.cells(thing) & ~beside(land.cells("plant")) if is_fence else land.cells(thing)


def frontier(land, thing):
    """Ores and skeletons are found in the mountains, and all else in the open."""
    habitat = ("stone", "path") if thing in (*SEAMS, "skeleton") else ("grass",)
    likely = land.cells("unseen") & beside(land.cells(*habitat))
    return likely if likely.any() else land.cells("unseen") & beside(land.cells(*GROUND))


def gaps_of(land, place):
    if place == "anywhere":
        return land.cells(*GROUND)
    return land.doorways() if place == "shelter" else land.garden()[1]


def spatial(targets):
    return planrl.Spatial(
        scene, lambda observation, args: targets(Surroundings(observation), *args)
    )


TOOLS = [
    f"make-{material}-{tool}" for material in ("wood", "stone") for tool in ("pickaxe", "sword")
]
TARGETS = {
    **dict.fromkeys(["collect", "eat", "fight"], named),
    **dict.fromkeys(["find-sapling", "place-plant"], lambda land: land.cells("grass")),
    **dict.fromkeys(["lie-down", "wait"], lambda land, *place: [land.position]),
    **dict.fromkeys(TOOLS, Surroundings.by_table),
    **dict.fromkeys(["make-iron-pickaxe", "make-iron-sword"], Surroundings.workshop),
    "look-for": frontier,
    "place-stone": gaps_of,
    "place-table": lambda land: land.cells(*GROUND),
    "place-furnace": lambda land: land.by_table() & land.cells(*GROUND),
    "dig-in": Surroundings.deep_rock,
    "visit-garden": lambda land: beside(beside(land.cells("plant"))),
}
skills = {name: spatial(targets) for name, targets in TARGETS.items()}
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
    agent, env, ends = planrl.PlanQ(Crafter(), model, seed=0).learn(50_000), Crafter(), []
    for seed in range(10):
        (observation, _), is_over = env.reset(seed=seed), False
        agent.reset()
        while not is_over:
            observation, _, dead, timed_out, _ = env.step(agent.act(observation))
            is_over = dead or timed_out
        ends.append(observation["achievements"])
    print(f"{agent.report()}\nscore on 10 new worlds: {score(ends)[0]:.1f}")
