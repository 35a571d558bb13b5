"""What PlanQ's symbolic side costs a step, when labels bring objects and numbers.

    python benchmarks/planq_labels.py

The skills are functions that do nothing, and the time of the worlds themselves is taken off.
"""

import random
import time

import gymnasium

import planrl
from planrl.planning import Text

HOUSE = """(define (domain house) (:constants unseen)
  (:predicates (near ?x) (touches ?x ?y) (blocked ?x) (closed ?x) (locked ?x ?key) (portable ?x)
               (missing ?x) (holding ?x) (free))
  (:action take :parameters (?x) :precondition (and (near ?x) (portable ?x) (free))
    :effect (and (holding ?x) (not (free))))
  (:action drop :parameters (?x) :precondition (holding ?x)
    :effect (and (free) (not (holding ?x))))
  (:action open :parameters (?x) :precondition (and (near ?x) (closed ?x))
    :effect (not (blocked ?x)))
  (:action unlock :parameters (?x ?key)
    :precondition (and (near ?x) (locked ?x ?key) (holding ?key))
    :effect (not (blocked ?x)))
  (:action pass :parameters (?x ?y) :precondition (and (touches ?x ?y) (not (blocked ?x)))
    :effect (near ?y))
  (:action look :parameters (?x) :precondition (and (near unseen) (missing ?x))
    :effect (near ?x)))"""

TOOLS = ["wood-pick", "wood-sword", "stone-pick", "stone-sword", "iron-pick", "iron-sword"]
# By operator: what it needs, what it uses up, and what it gives.
RECIPES = {
    "chop": ("", "", "wood"),
    "sip": ("", "", "drink"),
    "hunt": ("", "", "food"),
    "sleep": ("", "", "energy"),
    "forage": ("", "", "sapling"),
    "sow": ("", "sapling", "plant"),
    "reap": ("", "plant", "food"),
    "fight": ("", "", "zombies"),
    "duel": ("wood-sword", "", "skeletons"),
    "quarry": ("wood-pick", "", "stone"),
    "dig": ("wood-pick", "", "coal"),
    "mine": ("stone-pick", "", "iron"),
    "prospect": ("iron-pick", "", "diamond"),
    "wall": ("", "stone", "walls"),
    "bench": ("", "wood wood", "table"),
    "forge": ("table", "stone stone stone stone", "furnace"),
    **{f"make-{tool}": ("table", "wood", tool) for tool in TOOLS[:2]},
    **{f"make-{tool}": ("table", "wood stone", tool) for tool in TOOLS[2:4]},
    **{f"make-{tool}": ("table furnace", "wood coal iron", tool) for tool in TOOLS[4:]},
}
ITEMS = sorted({item for *_, item in RECIPES.values()})


class World(gymnasium.Env):
    """An observation is (label, goal). An action names an operator, which takes a few steps."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Text(9)
    seconds = 0.0

    def __init__(self):
        self.rng, self.steps = random.Random(0), 0

    def reset(self, *, seed=None, options=None):
        started = time.process_time()
        self.begin()
        self.steps, observation = 0, self.observe()
        World.seconds += time.process_time() - started
        return observation, {}

    def step(self, action):
        started = time.process_time()
        self.steps += 1
        won = self.advance(action if self.rng.random() < 0.2 else ("",))
        observation = self.observe()
        World.seconds += time.process_time() - started
        return observation, -1.0, won, self.steps == 300, {}

    def model(self, domain, names):
        skills = {name: lambda _, args, name=name: (name, *args) for name in names}
        return planrl.SymbolicModel(
            Text("domain", domain), label=lambda o: o[0], goal=lambda o: o[1], skills=skills
        )


class House(World):
    """5 to 40 objects, named by position, in a row of rooms. One in ten steps shows a new one."""

    def begin(self):
        rng = self.rng
        places = rng.sample(range(625), rng.randint(5, 40))
        names = [f"at-{place // 25}-{place % 25}" for place in places]
        self.doors, things = names[: len(names) // 6 + 1], names[len(names) // 6 + 1 :]
        self.rooms = {door: room for room, door in enumerate(self.doors)}
        self.rooms |= {thing: rng.randint(0, len(self.doors)) for thing in things}
        self.keys = dict(zip(self.doors[::2], things, strict=False))
        self.rooms |= {key: rng.randint(0, self.rooms[door]) for door, key in self.keys.items()}
        self.target, self.rooms[things[-1]] = things[-1], len(self.doors)
        self.hidden = rng.sample(things, min(len(things), 7))
        self.opened, self.held = 0, None

    def advance(self, action):
        verb, name, *_ = *action, None
        if verb in ("open", "unlock"):
            self.opened += 1
        elif verb in ("take", "drop"):
            self.held = name if verb == "take" else None
        elif self.hidden and (verb == "look" or self.rng.random() < 0.05):
            self.hidden.pop()
        return self.held == self.target

    def observe(self):
        atoms = {("holding", self.held) if self.held else ("free",)}
        for name, room in self.rooms.items():
            is_door = name in self.doors
            if name in self.hidden:
                atoms.add(("near", "unseen"))
                if name == self.target or name in self.keys.values():
                    atoms |= {("missing", name), ("portable", name)}
                continue
            is_near = room <= self.opened
            atoms.add(("near", name) if is_near else ("touches", self.doors[room - 1], name))
            if not is_door:
                atoms.add(("portable", name))
            elif room >= self.opened:
                lock = ("locked", name, self.keys[name]) if name in self.keys else ("closed", name)
                atoms |= {("blocked", name), lock}
        return atoms, {("holding", self.target)}


class Wilderness(World):
    """Crafter's recipes with a cap of 9. Needs and zombies interrupt the way to a diamond."""

    def begin(self):
        self.have = dict.fromkeys(ITEMS, 0) | dict.fromkeys(["drink", "food", "energy"], 9)
        self.done, self.zombie = set(), False

    def advance(self, action):
        have = self.have
        for need, period in (("drink", 20), ("food", 25), ("energy", 30)):
            have[need] -= self.steps % period == 0 and have[need] > 0
        self.zombie = self.rng.random() < (0.8 if self.zombie else 0.03)
        if action[0] in RECIPES:
            _, used, item = RECIPES[action[0]]
            for each in used.split():
                have[each] -= 1
            have[item] = min(have[item] + 1, 9)
            self.done.add(action[0])
        return have["diamond"] > 0

    def observe(self):
        have = self.have
        label = {("=", (item,), count) for item, count in have.items()}
        label |= {(f"done-{name}",) for name in self.done}
        urgent = [need for need in ("drink", "food", "energy") if have[need] < 5]
        urgent += ["zombies"] * (self.zombie and have["zombies"] < 9)
        wanted = {(">=", (item,), have[item] + 1) for item in urgent[-1:]}
        return label, wanted or {("done-prospect",), ("done-make-iron-sword",), ("done-wall",)}


def wilderness_domain():
    actions = []
    for name, (tools, used, item) in RECIPES.items():
        counts = {each: used.split().count(each) for each in used.split()}
        needs = [f"(>= ({i}) {n})" for i, n in (dict.fromkeys(tools.split(), 1) | counts).items()]
        uses = [f"(decrease ({each}) {count})" for each, count in counts.items()]
        actions.append(
            f"(:action {name} :precondition (and (< ({item}) 9) {' '.join(needs)})"
            f" :effect (and (done-{name}) (increase ({item}) 1) {' '.join(uses)}))"
        )
    predicates = " ".join(f"(done-{name})" for name in RECIPES)
    functions = " ".join(f"({item})" for item in ITEMS)
    declarations = f"(:predicates {predicates}) (:functions {functions})"
    return f"(define (domain wilderness) {declarations} {''.join(actions)})"


def own_microseconds(work):
    """Return the CPU time for each of the steps that `work` reports, bar the world's."""
    started, World.seconds = time.process_time(), 0.0
    steps = work()
    return (time.process_time() - started - World.seconds) / steps * 1e6


def measure(name, world, domain, names, steps=20_000):
    model = world().model(domain, names)
    planrl.evaluate(planrl.PlanQ(world(), model, seed=0).learn(500), episodes=2)  # compiles
    agent, scores = planrl.PlanQ(world(), model, seed=0), []

    def act():
        scores.append(planrl.evaluate(agent, episodes=100))
        return scores[0].lengths.sum()

    first = own_microseconds(lambda: agent.learn(steps // 4).steps)
    later = own_microseconds(lambda: agent.learn(steps).steps - steps // 4)
    acting = own_microseconds(act)
    print(
        f"{name}: {first:.1f} us a step in the first {steps // 4:,}, then {later:.1f}; acting "
        f"{acting:.1f}. {len(agent.engine.observer.operators.schemas):,} operators; a plan every "
        f"{agent.steps / agent.planning.plans:.1f} steps; episodes of {scores[0].mean_length:.0f}"
        f" steps, {scores[0].terminated.mean():.0%} won"
    )


if __name__ == "__main__":
    measure("house", House, HOUSE, ["take", "drop", "open", "unlock", "pass", "look"])
    measure("wilderness", Wilderness, wilderness_domain(), RECIPES)
