"""Pictures of what an agent does in one region of the grid. Importing this loads Matplotlib."""

import itertools
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from planrl.agents.archive import replacing
from planrl.agents.base import Agent
from planrl.domains import simulator
from planrl.domains.region_grid.env import FORWARD, HEADINGS, LEFT, MOVES, RIGHT, RegionGrid

_STYLES = {
    LEFT: ("turn left", "#0072b2"),
    RIGHT: ("turn right", "#d55e00"),
    FORWARD: ("forward", "#333333"),
}
_MOST_CELLS_SHOWN = 25


def draw_policies(agent: Agent, env: RegionGrid, folder: Path) -> None:
    """Write policy-north.png and so on: the greedy actions for a goal one region that way."""
    running = agent.simulator_of(env, np.random.SeedSequence(0))
    for direction, name in enumerate(HEADINGS):
        dx, dy = MOVES[direction]
        column, row = (min(max(env.nr // 2, -move), env.nr - 1 - move) for move in (dx, dy))
        figure = Figure(figsize=(10, 3.4), layout="constrained")
        figure.suptitle(
            f"{name.upper()}: from region ({column}, {row}) to ({column + dx}, {row + dy})"
        )
        for heading, axes in enumerate(figure.subplots(1, len(HEADINGS))):
            cells = range(0, env.ng, -(-env.ng // _MOST_CELLS_SHOWN))
            actions = {
                (x, y): _first_action(
                    agent,
                    running,
                    [column * env.ng + x, row * env.ng + y, heading, column + dx, row + dy],
                )
                for x, y in itertools.product(cells, cells)
            }
            _draw_heading(axes, heading, actions, cells)
        figure.legend(
            *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
        )
        with replacing(folder / f"policy-{name}.png") as file:
            figure.savefig(file, format="png", dpi=100)


def _first_action(agent: Agent, running: simulator.Simulator, observation: list[int]) -> int:
    """Return the action that begins a trip, which a hierarchy's `act` alone would not promise."""
    simulator.reset(running)
    running.state[: len(observation)] = observation
    agent.play(running, 1)
    return {0: FORWARD, 1: RIGHT, 3: LEFT}[(running.observe()[2] - observation[2]) % 4]


def _draw_heading(
    axes: Axes, heading: int, actions: dict[tuple[int, int], int], cells: range
) -> None:
    """Each arrow points the way that the robot faces after its action."""
    for action, (label, colour) in _STYLES.items():
        dx, dy = MOVES[(heading + {LEFT: 3, RIGHT: 1, FORWARD: 0}[action]) % 4]
        x, y = np.reshape([cell for cell, taken in actions.items() if taken == action], (-1, 2)).T
        length = np.full(len(x), 0.65 * cells.step)
        axes.quiver(
            x, y, dx * length, dy * length,
            color=colour, label=label, pivot="middle", angles="xy", scale_units="xy", scale=1,
            width=0.08 / len(cells),
        )  # fmt: skip
    edges = np.arange(len(cells) + 1) * cells.step - cells.step / 2
    axes.set(xlim=edges[[0, -1]], ylim=edges[[-1, 0]], aspect="equal", xticks=edges, yticks=edges)
    axes.set_title(f"facing {HEADINGS[heading]}")
    axes.tick_params(length=0, labelbottom=False, labelleft=False)
    axes.grid(alpha=0.3)
