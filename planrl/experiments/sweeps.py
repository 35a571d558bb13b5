"""The one runner of all experiments: from declared panels to cells, and from cells to lines."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from planrl.experiments import measurements
from planrl.experiments.folders import Folder
from planrl.experiments.measurements import Settings
from planrl.experiments.pool import OnlyHere, spread
from planrl.parallel.settings import GroupConfig
from planrl.parallel.world import World

Cell = tuple[Callable[[Settings], dict[str, Any]], Settings]

# What each measure asks of a cell.
_WORK = {
    "curve": measurements.learn,
    "learn_seconds": measurements.learn,
    "least": measurements.search,
    "speed-up": measurements.search,
    "on-target": measurements.attempt,
    "mean_reward": measurements.play,
    "optimal_action_rate": measurements.play,
    "overall_reward": measurements.play,
    "final_optimal_rate": measurements.play,
}
_LABELS = {
    "nr": "regions along a side (nr)",
    "seconds": "simulated seconds",
    "learn_seconds": "seconds",
    "on-target": "share of the runs on target",
    "mean_reward": "mean reward",
    "optimal_action_rate": "share of best arms",
    "overall_reward": "mean reward over all trials",
    "final_optimal_rate": "share of best arms in the last tenth",
}


@dataclass(frozen=True)
class Panel:
    """One chart. A point's settings are `base`, then its line's, then its place along `x`."""

    title: str
    measure: str
    base: Settings
    lines: Mapping[str, Settings]
    x: str = ""
    """The setting that varies along a line. Without one, a line is one cell's curve."""
    values: Sequence[Any] = ()
    """A line's settings may hold `values` of its own."""
    quick: Settings = field(default_factory=dict)
    """Other settings for quick mode, and the `values` that it keeps."""


@dataclass(frozen=True)
class Experiment:
    """One figure."""

    title: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Sweep:
    """Measures each cell once, however many panels show it, and keeps it in the journal."""

    folder: Folder
    quick: bool = False
    seed: int = 0

    def measure(
        self,
        experiments: Sequence[Experiment],
        world: World,
        processes: int,
        progress: Callable[[float], None] = lambda share: None,
    ) -> dict[str, Any]:
        """Return every cell's result, by name. All ranks call this."""
        done = world.allgather(self.folder.finished() if world.rank == 0 else {})[0]
        panels = [panel for experiment in experiments for panel in experiment.panels]
        needed = {_name(cell): cell for panel in panels for cell in self._cells(panel)}
        pending = list(enumerate(name for name in needed if name not in done))
        progress = OnlyHere(progress)

        def measure(job: tuple[int, str]) -> tuple[str, Any]:
            number, name = job
            progress(number / len(pending))
            work, settings = needed[name]
            result = work(settings)
            self.folder.record(name, result)
            return name, result

        return done | dict(spread(measure, pending, world, processes))

    def lines(self, panel: Panel, results: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Return a panel as `plots.draw` takes it. Each line keeps its cells' own results too."""
        lines = {}
        for name in self._names(panel):
            values, points = self._points(panel, name)
            found = [results[_name(cell)] for cell in points]
            if not panel.x:
                lines[name] = _curve(panel.measure, found[0])
                continue
            alone = results[_name(_alone(points[0]))] if panel.measure == "speed-up" else {}
            y, low, high = zip(*(_point(panel.measure, each, alone) for each in found), strict=True)
            lines[name] = {
                "x_label": _LABELS.get(panel.x, panel.x.replace("_", " ")),
                "y_label": _label(panel.measure, points[0][1]),
                **{"x": list(values), "y": list(y), "low": list(low), "high": list(high)},
                "cells": [_brief(each) for each in found],
            }
        return lines

    def _cells(self, panel: Panel) -> Iterator[Cell]:
        for name in self._names(panel):
            points = self._points(panel, name)[1]
            yield from points
            if panel.measure == "speed-up":
                yield _alone(points[0])

    def _names(self, panel: Panel) -> list[str]:
        """Return the lines that have any points in this mode."""
        return [name for name in panel.lines if not panel.x or self._points(panel, name)[0]]

    def _points(self, panel: Panel, line: str) -> tuple[Sequence[Any], list[Cell]]:
        work = _WORK[panel.measure]
        usual = {"runs": 5 if self.quick else 20, "seed": self.seed, "values": panel.values}
        if work is measurements.search:
            usual["precision"] = 4 if self.quick else 2
        quick = panel.quick if self.quick else {}
        settings = {**usual, **panel.base, **panel.lines[line]}
        values = [value for value in settings["values"] if value in quick.get("values", [value])]
        settings = {name: value for name, value in (settings | quick).items() if name != "values"}
        along = [{panel.x: value} for value in values] or [{}]
        return values, [(work, {**settings, **place}) for place in along]


def _name(cell: Cell) -> str:
    return f"{cell[0].__name__} {json.dumps(cell[1], sort_keys=True)}"


def _alone(cell: Cell) -> Cell:
    """Return the cell of one agent on the same task, with its usual budget and the same clock."""
    work, settings = cell
    of_group = {"steps", *vars(GroupConfig())} - {"network"}
    return work, {name: value for name, value in settings.items() if name not in of_group}


def _curve(measure: str, found: dict[str, Any]) -> dict[str, Any]:
    if measure == "curve":
        nothing = {"x_label": "", "y_label": "", "x": [], "y": []}
        return {**found.get("curve", nothing), "cells": [_brief(found)]}
    trials = list(range(1, len(found[measure]) + 1))
    return {"x_label": "trial", "y_label": _LABELS[measure], "x": trials, "y": found[measure]}


def _point(measure: str, found: dict[str, Any], alone: dict[str, Any]) -> list[float | None]:
    """Return a value with the ends of its band."""
    if measure == "least":
        return [found[name] for name in ("budget", "low", "high")]
    if measure == "on-target":
        return [found[name] for name in ("share", "low", "high")]
    if measure == "speed-up":
        ends = [found[name] for name in ("budget", "high", "low")]
        return [alone["budget"] / end if end and alone["budget"] else None for end in ends]
    return [found[measure]] * 3


def _label(measure: str, settings: Settings) -> str:
    unit = "simulated seconds" if settings.get("timed") else "steps per agent"
    return {"least": f"least {unit}", "speed-up": f"speed-up in {unit}", **_LABELS}[measure]


def _brief(found: dict[str, Any]) -> dict[str, Any]:
    curves = ("curve", "mean_reward", "optimal_action_rate")
    return {name: value for name, value in found.items() if name not in curves}
