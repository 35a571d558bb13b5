"""Office World, from Toro Icarte et al.'s work on reward machines: four errands in twelve rooms."""

import gymnasium

START = (2, 1)
PLACES = {
    "a": (1, 1), "b": (1, 7), "c": (10, 7), "d": (10, 1),
    "mailroom": (7, 4), "kitchen": (3, 6), "canteen": (8, 2), "office": (4, 4),
}  # fmt: skip
PLANTS = {(4, 1), (7, 1), (4, 7), (7, 7), (1, 4), (10, 4)}
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))

# What entering a place achieves. An errand lists its deeds, each with those that must come first.
DEEDS = {"mailroom": "mail", "kitchen": "coffee", "canteen": "coffee", "office": "deliver"}
DEEDS |= {place: f"see-{place}" for place in "abcd"}
ERRANDS = (
    {"coffee": (), "deliver": ("coffee",)},
    {"mail": (), "deliver": ("mail",)},
    {"coffee": (), "mail": (), "deliver": ("coffee", "mail")},
    {"see-a": (), "see-b": ("see-a",), "see-c": ("see-b",), "see-d": ("see-c",)},
)


def is_open(x, y, dx, dy):
    """Whether no wall stands between a cell and its neighbour."""
    if not (0 <= x + dx < 12 and 0 <= y + dy < 9):
        return False
    if (x // 3, y // 3) == ((x + dx) // 3, (y + dy) // 3):
        return True
    if dx:
        return y in (1, 7)
    return x in ((1, 10) if min(y, y + dy) == 2 else (1, 4, 7, 10))


def deeds_done(errand, progress):
    return {deed for bit, deed in enumerate(ERRANDS[errand]) if progress >> bit & 1}


class OfficeWorld(gymnasium.Env):
    """An observation is (x, y, errand, a bit for each deed done). Errands rotate by episode."""

    observation_space = gymnasium.spaces.MultiDiscrete([12, 9, 4, 16])
    action_space = gymnasium.spaces.Discrete(4)
    errand = -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.errand = (self.errand + 1) % 4 if seed is None else 0
        self.position, self.progress, self.steps = START, 0, 0
        return (*self.position, self.errand, self.progress), {}

    def step(self, action):
        (x, y), (dx, dy), errand = self.position, MOVES[action], ERRANDS[self.errand]
        if is_open(x, y, dx, dy):
            self.position = (x + dx, y + dy)
        done = deeds_done(self.errand, self.progress)
        for place, cell in PLACES.items():
            deed = DEEDS[place]
            if cell == self.position and deed in errand and done.issuperset(errand[deed]):
                self.progress |= 1 << list(errand).index(deed)
        self.steps += 1
        complete = self.progress == (1 << len(errand)) - 1
        terminated = complete or self.position in PLANTS
        observation = (*self.position, self.errand, self.progress)
        return observation, float(complete), terminated, self.steps == 1000, {}
