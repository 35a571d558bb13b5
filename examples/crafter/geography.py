"""Plain facts about Crafter's remembered map: what is where, how far, and what is walled in."""

import numpy as np
from game import HEADINGS, KIND, KINDS

SEAMS = {"rock": "stone", "coal-seam": "coal", "iron-seam": "iron", "diamond-seam": "diamond"}
GROUND = "grass", "sand", "path"
OPEN = *GROUND, "zombie", "skeleton", "arrow", "cow", "unseen"


def beside(cells, corners=False):
    """Return the cells that are, or touch, any of these."""
    wide = cells.copy()
    wide[1:] |= cells[:-1]
    wide[:-1] |= cells[1:]
    rows = wide.copy() if corners else cells
    wide[:, 1:] |= rows[:, :-1]
    wide[:, :-1] |= rows[:, 1:]
    return wide


class Surroundings:
    def __init__(self, observation):
        self.map, self.position = observation["map"], tuple(observation["position"].tolist())

    def cells(self, name, *others):
        cells = self.map == KIND[SEAMS.get(name, name)]
        return cells | self.cells(*others) if others else cells

    def nearest(self, cells):
        """Return the distance to the nearest of these along the axes, or 99, and that cell."""
        (x, y), found = self.position, (divmod(n, 64) for n in np.flatnonzero(cells).tolist())
        return min(((abs(i - x) + abs(j - y), (i, j)) for i, j in found), default=(99, None))

    def distance(self, cells):
        return self.nearest(cells)[0]

    def near(self, name, steps):
        return self.distance(self.cells(name)) <= min(steps, 98)

    def open_sides(self, cell):
        sides = ((cell[0] + dx, cell[1] + dy) for dx, dy in HEADINGS)
        return [s for s in sides if 0 <= min(s) <= max(s) < 64 and KINDS[self.map[s]] in OPEN]

    def room(self, wall=None):
        """Return the open cells that are joined to the agent's, nearest first, up to six or so."""
        cells = [self.position]
        for cell in cells:
            if len(cells) < 6:
                cells += [side for side in self.open_sides(cell) if side not in (wall, *cells)]
        return cells

    def is_sheltered(self, wall=None):
        room = self.room(wall)
        return len(room) < 6 and all(KINDS[self.map[cell]] in GROUND for cell in room)

    def doorways(self):
        """Return the cells where one stone would shut the agent in."""
        return [cell for cell in self.room()[1:3] if self.is_sheltered(cell)]

    def deep_rock(self):
        is_solid = self.cells(*SEAMS)
        is_solid[self.position] = True
        return self.cells("stone") & ~beside(~is_solid, corners=True)

    def can_hide(self):
        return self.doorways() or self.distance(self.deep_rock()) < 20

    def garden(self):
        """Return how far the nearest plant is, and the open cells next to it."""
        steps, plant = self.nearest(self.cells("plant"))
        return steps, self.open_sides(plant) if plant else []

    def by_table(self):
        return beside(self.cells("table"), corners=True)

    def workshop(self):
        by_furnace = beside(self.cells("furnace"), corners=True)
        return self.by_table() & by_furnace & self.cells(*GROUND, "stone")
