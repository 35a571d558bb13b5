"""The region grid's two symbolic encodings (thesis figures 7.3 and 7.12), and its abstraction."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from planrl.domains.region_grid.env import GOAL_X, GOAL_Y, HEADING, MOVES, NG, NR, X, Y, region
from planrl.errors import InputError
from planrl.jit import Floats, Ints, kernel

# Four facts and four operators per region: a million of each at this size.
LARGEST_ADJACENCY = 500


@dataclass(frozen=True)
class Encoding:
    """PDDL, and compiled functions that write atoms as positions in `atoms`."""

    domain: Path
    problem: str
    atoms: list[tuple[str, ...]]
    label: Callable[[Floats, Floats, Ints], int]
    goal: Callable[[Floats, Floats, Ints], int]


def successor(nr: int) -> Encoding:
    """A region is a column and a row: O(nr) facts."""
    numbers = [f"n{number}" for number in range(nr)]
    facts = [f"(successor {number} {after})" for number, after in itertools.pairwise(numbers)]
    problem = _problem("successor", numbers, [*facts, "(x n0) (y n0)"], "(x n1) (y n1)")
    atoms: list[tuple[str, ...]] = [(axis, number) for axis in "xy" for number in numbers]
    return Encoding(_domain("successor"), problem, atoms, _label_axes, _goal_axes)


def adjacency(nr: int) -> Encoding:
    """A region is an object: O(nr^2) facts."""
    if nr > LARGEST_ADJACENCY:
        raise InputError(
            f"the adjacency encoding of nr={nr:,} has {4 * nr * (nr - 1):,} operators; "
            f"it goes up to nr={LARGEST_ADJACENCY}, so use the successor encoding"
        )
    names = {(x, y): f"r_{x}_{y}" for y in range(nr) for x in range(nr)}
    facts = [
        f"(adjacent {name} {names[x + dx, y + dy]} {direction})"
        for (x, y), name in names.items()
        for direction, (dx, dy) in zip("nesw", MOVES, strict=True)
        if (x + dx, y + dy) in names
    ]
    objects = [*names.values(), "- region"]
    problem = _problem("adjacency", objects, [*facts, "(at r_0_0)"], "(at r_1_1)")
    atoms: list[tuple[str, ...]] = [("at", name) for name in names.values()]
    return Encoding(_domain("adjacency"), problem, atoms, _label_region, _goal_region)


ENCODINGS = {"successor": successor, "adjacency": adjacency}


def _domain(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.pddl")


def _problem(name: str, objects: list[str], facts: list[str], goal: str) -> str:
    return (
        f"(define (problem trips) (:domain region-grid-{name})\n"
        f"(:objects {' '.join(objects)})\n(:init {' '.join(facts)})\n(:goal (and {goal})))\n"
    )


@kernel
def _label_axes(state: Floats, parameters: Floats, out: Ints) -> int:
    out[0], out[1] = region(state[X], parameters), parameters[NR] + region(state[Y], parameters)
    return 2


@kernel
def _goal_axes(state: Floats, parameters: Floats, out: Ints) -> int:
    out[0], out[1] = state[GOAL_X], parameters[NR] + state[GOAL_Y]
    return 2


@kernel
def _label_region(state: Floats, parameters: Floats, out: Ints) -> int:
    out[0] = region(state[Y], parameters) * parameters[NR] + region(state[X], parameters)
    return 1


@kernel
def _goal_region(state: Floats, parameters: Floats, out: Ints) -> int:
    out[0] = state[GOAL_Y] * parameters[NR] + state[GOAL_X]
    return 1


@kernel
def pose_in_region(state: Floats, parameters: Floats, schema: int, args: Ints, out: Ints) -> int:
    """The abstraction of thesis 7.6: which region this is does not matter to any operator."""
    out[0] = state[X] - region(state[X], parameters) * parameters[NG]
    out[1] = state[Y] - region(state[Y], parameters) * parameters[NG]
    out[2] = state[HEADING]
    return 3
