"""Measures the steps that PlanQ needs with no abstraction, with and without selecting variables.

python benchmarks/planq_selection.py [--seeds N] [--no-comparison] [NAME ...]

A figure is the median over the seeds of the steps after which `act` is optimal at two checks in a
row. Each check comes 19% later than the last. In a random world, optimal allows a stated regret.
"""

import argparse
import importlib
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import planrl

sys.path.insert(0, str(Path(__file__).parents[1]))
worlds = importlib.import_module("benchmarks.planq_variables")

THREE = "noise", "clock", "constant"
MIXED = "noise", "constant", "drift", "clock", "blur"


@dataclass(frozen=True)
class Case:
    make_world: Callable
    most_steps: int
    regret: float = 0.0  # an episode
    has_fractions: bool = False  # a plain view refuses them

    def run(self, seed, selects):
        """Return the steps needed, the seconds a step, and the agent."""
        world = self.make_world()
        model = world.model()
        if not selects:
            model.used_as_given = set(model.operator_names)
        agent, seconds, first = planrl.PlanQ(self.make_world(), model, seed=seed), 0.0, np.inf
        for steps in (round(125 * 2 ** (check / 4)) for check in range(100)):
            if min(steps, first) > self.most_steps:
                break
            started = time.process_time()
            agent.learn(steps - agent.steps)
            seconds += time.process_time() - started
            if world.shortfall(agent, self.regret) > self.regret:
                first = np.inf
            elif (first := min(first, steps)) < steps:
                break
        return first, seconds / agent.steps, agent


# The method was developed on these.
CASES = {
    "taxi": Case(worlds.Taxi, 16_000),
    "taxi+3": Case(lambda: worlds.Taxi(THREE), 16_000),
    "office": Case(worlds.Office, 64_000),
    "taxi+2": Case(lambda: worlds.Taxi(MIXED[:2]), 16_000),
    "taxi+20": Case(lambda: worlds.Taxi(MIXED * 4), 16_000),
    "rain": Case(lambda: worlds.Taxi(rainy=True), 64_000, 0.3),
    "rain+3": Case(lambda: worlds.Taxi(THREE, rainy=True), 32_000, 0.3),
    "key": Case(worlds.KeyDoor, 16_000),
    "slippery-key": Case(lambda: worlds.KeyDoor(slip=0.2), 32_000, 0.5),
    "lever": Case(worlds.Lever, 16_000),
    "parcels": Case(worlds.Parcels, 64_000),
    "switches": Case(worlds.Switches, 4000),
    "picture": Case(worlds.Picture, 16_000),
    "two-lights": Case(worlds.TwoLights, 16_000, 0.5),
    "kitchen": Case(worlds.Kitchen, 16_000, 0.3),
}
# Nothing was changed for these.
CASES |= {
    "office+20": Case(lambda: worlds.Office(MIXED * 4), 16_000),
    "slippery-lever": Case(lambda: worlds.Lever(slip=0.2), 32_000, 0.5),
    "slippery-key+3": Case(lambda: worlds.KeyDoor(("drift", "echo", "blur"), 0.2), 32_000, 0.5),
    "wind": Case(worlds.Wind, 32_000, 0.5),
    "wind+3": Case(lambda: worlds.Wind(THREE), 32_000, 0.5),
    "crossing": Case(worlds.Crossing, 16_000, 0.1),
    "crossing+20": Case(lambda: worlds.Crossing(MIXED * 4), 16_000, 0.1),
    "gate": Case(worlds.Gate, 16_000),
    "ferry": Case(worlds.Ferry, 16_000),
    "patrol": Case(worlds.Patrol, 16_000, 0.5, has_fractions=True),
}


def figures(case, seeds, selects):
    steps, seconds, agents = zip(*(case.run(seed, selects) for seed in range(seeds)), strict=True)
    ordered = [f"{n:,}" if n < np.inf else f"> {case.most_steps:,}" for n in sorted(steps)]
    text = f"{ordered[seeds // 2]} ({ordered[0]} to {ordered[-1]}) | {np.median(seconds) * 1e6:.0f}"
    return text, agents


def usual_variables(agents):
    def kept(agent):
        operators = agent.report().operators.items()
        lists = (
            f"{name}: {' '.join(each.variables)}" for name, each in operators if each.variables
        )
        return "; ".join(lists).replace("observation", "")[:80]

    text, count = Counter(map(kept, agents)).most_common(1)[0]
    return f"{text} ({count} seeds)"


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--no-comparison", action="store_true")
    options = parser.parse_args(arguments)
    CASES["switches"].run(0, True)  # So that no row pays for compiling.
    print(f"| Task | Steps | us a step | Keeping all | us a step | Kept |\n|{'---|' * 6}")
    for name in options.names or CASES:
        own, agents = figures(CASES[name], options.seeds, True)
        # No state recurs in a world with a clock or a float, so there is nothing to compare.
        compares = not (options.no_comparison or "+" in name or CASES[name].has_fractions)
        whole = figures(CASES[name], options.seeds, False)[0] if compares else "|"
        print(f"| {name} | {own} | {whole} | {usual_variables(agents)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
