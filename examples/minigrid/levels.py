"""One model for all of MiniGrid's room levels. It says what is where, and what to aim for.

It names no action and finds no path. Needs `pip install ".[examples]"`.
"""

import functools
from collections import defaultdict
from pathlib import Path

import numpy as np
from mapping import EMPTY, UNSEEN, make_env
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT, OBJECT_TO_IDX, STATE_TO_IDX
from scipy import ndimage

import planrl

DOOR, KEY, BALL, BOX, GOAL = (
    OBJECT_TO_IDX[name] for name in ("door", "key", "ball", "box", "goal")
)
OPEN, LOCKED = STATE_TO_IDX["open"], STATE_TO_IDX["locked"]
SIDES = [(-1, 0), (1, 0), (0, -1), (0, 1)]


def scene(observation):
    """A cell's kind is its type, plus 20 for a closed door and 40 for a locked one."""
    types, _, states = observation["map"].transpose(2, 0, 1)
    return types + 20 * states, observation["position"], observation["direction"]


def kind_of(cell):
    """Return a name such as red-key."""
    thing, colour, _ = cell
    return "goal" if thing == GOAL else f"{IDX_TO_COLOR[colour]}-{IDX_TO_OBJECT[thing]}"


def place_name(cell):
    return "at-{}-{}".format(*cell)


def wanted(observation):
    """Missions say "pick up the red ball", or else to reach the goal."""
    words = observation["mission"].split()
    return "-".join(words[-2:]) if words[0] == "pick" else "goal"


class Survey:
    """Divides a map into areas of connected floor, and notes what borders on each."""

    def __init__(self, cells):
        types, _, states = cells.transpose(2, 0, 1)
        is_floor = (types == EMPTY) | (types == GOAL) | ((types == DOOR) & (states == OPEN))
        self.areas, _ = ndimage.label(is_floor)
        self.cells = defaultdict(list)  # by name
        self.around = defaultdict(set)  # by area or cell: the names of what lies next to it
        self.things = {}  # by cell

        is_thing = np.isin(types, [KEY, BALL, BOX, GOAL]) | ((types == DOOR) & (states != OPEN))
        for x, y in np.argwhere(is_thing).tolist():
            self.things[x, y] = cells[x, y].tolist()
            self.add((x, y), place_name((x, y)), kind_of(cells[x, y]))
        is_edge = (types == UNSEEN) & ndimage.binary_dilation(is_floor | is_thing)
        for x, y in np.argwhere(is_edge).tolist():
            self.add((x, y), "unseen")
        is_crowded = ndimage.binary_dilation(is_thing | (types == DOOR), np.ones((3, 3)))
        self.is_empty, self.is_out_of_the_way = types == EMPTY, (types == EMPTY) & ~is_crowded

    def add(self, cell, *names):
        for name in names:
            self.cells[name].append(cell)
        for neighbour in self.neighbours(cell):
            self.around[neighbour].update(names)

    def neighbours(self, cell):
        """Yield the areas next to a cell, and the other cells."""
        width, height = self.areas.shape
        for x, y in ((cell[0] + dx, cell[1] + dy) for dx, dy in SIDES):
            if 0 <= x < width and 0 <= y < height:
                yield int(self.areas[x, y]) or (x, y)

    def beyond(self, cell, area):
        """Return the names of what lies next to a cell, or around its other areas."""
        sides = [side for side in self.neighbours(cell) if isinstance(side, int) and side != area]
        return self.around[cell].union(*(self.around[side] for side in sides))

    def is_closed_door(self, cell):
        thing, _, state = self.things[cell]
        return thing == DOOR and state != LOCKED

    @functools.cache  # noqa: B019 (the survey's own cache bounds this one)
    def atoms(self, area, target, carried):
        near, keys, boxes = set(self.around[area]), set(), set()
        # A closed door hides more than a corner does, so doors come first.
        if any(
            self.is_closed_door(cell) and "unseen" in self.beyond(cell, area)
            for cell in self.things
            if place_name(cell) in near
        ):
            near.discard("unseen")
        atoms = {("near", name) for name in near}
        atoms.add(("holding", carried) if carried else ("hands-free",))
        for cell, (thing, colour, state) in self.things.items():
            if thing == GOAL:
                continue
            place, kind = place_name(cell), kind_of((thing, colour, state))
            hidden = self.beyond(cell, area) - near - {place}
            atoms |= {("blocked", place), *(("behind", name, place) for name in hidden)}
            if thing != DOOR:
                atoms |= {("portable", place, kind), ("portable", kind, kind)}
            elif state == LOCKED:
                keys.add(key := kind_of((KEY, colour, 0)))
                atoms.add(("locked", place, key))
            else:
                atoms.add(("closed", place))
            if thing == BOX and kind != target:
                boxes.add(place)
        # A goal may be in sight across lava, while the way to it is still unseen.
        reachable = near | {atom[1] for atom in atoms if atom[0] == "behind"}
        found = self.cells.keys() - ({"goal"} - reachable)
        for kind in {target, *keys} - {carried, *found}:
            hiding = {"unseen", *boxes} if kind in keys else {"unseen"}
            atoms |= {("portable", kind, kind), *(("may-hide", x, kind) for x in hiding)}
        return frozenset(atoms)


@functools.lru_cache(maxsize=8)
def survey_of(data, shape):
    return Survey(np.frombuffer(data, np.uint8).reshape(shape))


def survey(observation):
    """Most steps leave the map as it was, so surveys are kept."""
    return survey_of(observation["map"].tobytes(), observation["map"].shape)


def label(observation):
    position, found = tuple(observation["position"]), survey(observation)
    carried = kind_of(observation["carried"]) if observation["carried"][0] != EMPTY else None
    atoms = found.atoms(int(found.areas[position]), wanted(observation), carried)
    return atoms | {("at-goal",)} if observation["map"][position][0] == GOAL else atoms


def goal(observation):
    target = wanted(observation)
    return {("at-goal",) if target == "goal" else ("holding", target)}


def cells_of(name):
    return lambda observation, args: survey(observation).cells.get(name or args[0], [])


def frontier(observation, args):
    """Return the unseen cells that border on the floor that the agent can walk to."""
    return ndimage.binary_dilation(own_area(observation)) & (observation["map"][:, :, 0] == UNSEEN)


def own_area(observation):
    areas = survey(observation).areas
    return areas == areas[tuple(observation["position"])]


def out_of_the_way(observation, args):
    """Return the empty cells that the agent can walk to: if possible, those that block nothing."""
    found, in_reach = survey(observation), own_area(observation)
    clear = in_reach & found.is_out_of_the_way
    return clear if clear.any() else in_reach & found.is_empty


TARGETS = {
    **dict.fromkeys(["take", "open", "unlock", "pass", "open-box"], cells_of(None)),
    "finish": cells_of("goal"),
    "look-for": frontier,
    "put-down": out_of_the_way,
}
model = planrl.SymbolicModel(
    Path(__file__).with_name("domain.pddl"),
    label=label,
    goal=goal,
    abstraction={name: planrl.Spatial(scene, targets) for name, targets in TARGETS.items()},
)

if __name__ == "__main__":
    agent = planrl.PlanQ(make_env(), model, seed=0).learn(5_000)
    print(agent.report())
    played = planrl.evaluate(agent, episodes=100)
    print(
        f"{played.terminated.mean():.0%} of new layouts solved, in {played.mean_length:.0f} steps"
    )
