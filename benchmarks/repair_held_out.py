"""Three more tasks for the repair benchmark, with types, labelled objects and chance."""

import gymnasium
from gymnasium.spaces import Discrete, MultiDiscrete

import planrl
from benchmarks.planq_worlds import moved
from planrl.planning import Text


class Floor(gymnasium.Env):
    """An observation is a cell of a 5 x 5 floor, and then some numbers that action 4 changes."""

    action_space, start, slip = Discrete(5), (), 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.things, self.steps = (2, 2), self.start, 0
        return (*self.cell, *self.things), {}

    def step(self, action):
        if action == 4:
            self.things = tuple(self.use(*self.things))
        else:
            slips = self.slip and self.np_random.random() < self.slip
            self.cell = moved(self.cell, self.np_random.integers(4) if slips else action, 5)
        self.steps += 1
        return (*self.cell, *self.things), -1.0, self.is_won(*self.things), self.steps == 200, {}


class Post(Floor):
    """Swap two parcels between depots, with one hand. Parameters have types, and nothing a view."""

    DEPOTS, HELD = {"north": (0, 1), "south": (4, 3), "west": (3, 0)}, 3
    observation_space, start = MultiDiscrete([5, 5, 4, 4]), (0, 1)
    fewest_steps = 21  # 3 to the box, 4 to the west, 4 to the tube, 6 to the north, and 4 uses

    def use(self, *places):
        if self.cell not in self.DEPOTS.values():
            return places
        here = list(self.DEPOTS.values()).index(self.cell)
        if self.HELD not in places:
            return [self.HELD if place == here else place for place in places]
        return places if here in places else [here if p == self.HELD else p for p in places]

    def is_won(self, box, tube):
        return (box, tube) == (2, 0)

    @classmethod
    def model(cls):
        def label(seen):
            depots, places = list(cls.DEPOTS), dict(zip(("box", "tube"), seen[2:], strict=True))
            atoms = {("at", p, depots[at]) if at < 3 else ("held", p) for p, at in places.items()}
            atoms |= {("vacant", depot) for at, depot in enumerate(depots) if at not in seen[2:]}
            return atoms if cls.HELD in seen[2:] else atoms | {("free",)}

        domain = """(define (domain post) (:requirements :typing) (:types parcel depot)
          (:predicates (at ?p - parcel ?d - depot) (held ?p - parcel) (vacant ?d - depot) (free))
          (:action lift :parameters (?p - parcel ?d - depot) :precondition (and (at ?p ?d) (free))
            :effect (and (held ?p) (vacant ?d) (not (at ?p ?d)) (not (free))))
          (:action lower :parameters (?p - parcel ?d - depot)
            :precondition (and (held ?p) (vacant ?d))
            :effect (and (at ?p ?d) (free) (not (held ?p)) (not (vacant ?d)))))"""
        problem = """(define (problem swap) (:domain post)
          (:objects box tube - parcel north south west - depot)
          (:init) (:goal (and (at box west) (at tube north))))"""
        return planrl.SymbolicModel(Text("domain", domain), Text("problem", problem), label)


class Chests(Floor):
    """Each of two chests uses up a key, and either key fits. The label gives the objects."""

    CELLS = (
        (0, 0),
        (4, 4),
        (0, 3),
        (3, 0),
    )  # of the brass and steel keys, and the oak and elm chests
    observation_space, start = MultiDiscrete([5, 5, 3, 3, 2, 2]), (0, 0, 0, 0)
    fewest_steps = 19  # 4 to steel, 5 to a chest, 3 to brass, 3 to the other, and 4 uses

    def use(self, *things):
        things = list(things)
        here = self.CELLS.index(self.cell) if self.cell in self.CELLS else None
        if here is not None and not things[here] and (here < 2) != (1 in things[:2]):
            if here >= 2:
                things[things.index(1)] = 2
            things[here] = 1
        return things

    def is_won(self, *things):
        return all(things[2:])

    @classmethod
    def model(cls):
        def label(seen):
            keys, chests = {"brass": seen[2], "steel": seen[3]}, {"oak": seen[4], "elm": seen[5]}
            atoms = {(("lying", "has", "key")[state], key) for key, state in keys.items()}
            atoms |= {("open" if state else "shut", chest) for chest, state in chests.items()}
            atoms |= {("key", key) for key in keys} | {("chest", chest) for chest in chests}
            return atoms if 1 in seen[2:4] else atoms | {("free",)}

        domain = """(define (domain chests) (:requirements :typing) (:types key chest)
          (:predicates (lying ?k - key) (has ?k - key) (shut ?c - chest) (open ?c - chest) (free))
          (:action take :parameters (?k - key) :precondition (and (lying ?k) (free))
            :effect (and (has ?k) (not (lying ?k)) (not (free))))
          (:action unlock :parameters (?c - chest ?k - key) :precondition (and (shut ?c) (has ?k))
            :effect (and (open ?c) (free) (not (shut ?c)) (not (has ?k)))))"""
        return planrl.SymbolicModel(
            Text("domain", domain),
            label=label,
            goal=lambda seen: {("open", "oak"), ("open", "elm")},
            abstraction=dict.fromkeys(["take", "unlock"], lambda seen, args: (*seen[:2], args[0])),
        )


class Camp(Floor):
    """Catch a fish and cook it. Moves slip, fish bite by chance, and sparks often fail."""

    POND, WOODPILE, HEARTH = (0, 4), (4, 0), (4, 4)
    ATOMS = "fish", "wood", "fire", "meal"
    observation_space, start, slip = MultiDiscrete([5, 5, 2, 2, 2, 2]), (0, 0, 0, 0), 0.2

    def use(self, fish, wood, fire, meal):
        luck = self.np_random.random()
        if self.cell == self.HEARTH and fire and fish:
            return 0, wood, fire, 1
        if self.cell == self.HEARTH and wood and not fire and luck < 0.5:
            return fish, 0, 1, meal
        bites = self.cell == self.POND and luck < 0.3
        return int(fish or bites), int(wood or self.cell == self.WOODPILE), fire, meal

    def is_won(self, *things):
        return bool(things[-1])

    @classmethod
    def model(cls):
        domain = """(define (domain camp) (:predicates (fish) (wood) (fire) (meal))
          (:action catch :effect (fish))
          (:action gather :effect (wood))
          (:action light :precondition (wood) :effect (and (fire) (not (wood))))
          (:action cook :precondition (and (fish) (fire)) :effect (and (meal) (not (fish)))))"""
        problem = "(define (problem supper) (:domain camp) (:init) (:goal (meal)))"
        return planrl.SymbolicModel(
            Text("domain", domain),
            Text("problem", problem),
            lambda seen: {
                (atom,) for atom, holds in zip(cls.ATOMS, seen[2:], strict=True) if holds
            },
            abstraction=dict.fromkeys(
                ["catch", "gather", "light", "cook"], lambda seen, args: seen[:2]
            ),
        )
