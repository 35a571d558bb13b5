"""Line charts with error bands. Importing this loads Matplotlib."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from planrl.agents.archive import replacing
from planrl.errors import InputError

Line = Mapping[str, Any]
"""x_label, y_label, and the lists x, y and, for a band, low and high, in which None is a gap."""

Panel = Mapping[str, Line]
"""Lines by name."""

_FORMATS = ("png", "svg", "pdf")
_COLUMNS = ("x", "y", "low", "high")
_MOST_COLUMNS = 3
_MOST_MARKERS = 16
_MOST_TICKS = 8
_LEGEND_CHARACTERS, _HANDLE_CHARACTERS = 76, 8
_DASHES = ("-", "--", ":")

# An axis of positive values that spans more than this factor is logarithmic, unless they
# are at most 1, as shares are, or evenly spaced along x, as trials are.
_LOG_RATIO = 12


def draw(path: Path, panels: Mapping[str, Panel]) -> None:
    """Draw line charts into an image file, with each legend below its axes.

    Args:
        path: Ends in .png, .svg or .pdf.
        panels: By title, and then by the name in the legend, each `Line`.

    Raises:
        InputError: The file has another ending, or cannot be written.

    Example:
        line = {"x_label": "steps", "y_label": "return", "x": [1, 2], "y": [0.2, 0.7]}
        draw(Path("curve.png"), {"Taxi": {"PlanQ": line}})
    """
    kind = path.suffix[1:].lower()
    if kind not in _FORMATS:
        raise InputError(f"{path}: expected a name that ends in .{', .'.join(_FORMATS)}")
    columns = 2 if len(panels) == 4 else min(len(panels), _MOST_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    width, height = (7, 4.6) if len(panels) == 1 else (4.8, 3.9)
    # Names come from users, and a dollar sign in one must not start a formula.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
        names = list(dict.fromkeys(name for panel in panels.values() for name in panel))
        for number, (title, panel) in enumerate(panels.items(), 1):
            _draw_panel(figure.add_subplot(rows, columns, number), title, panel, names)
        with replacing(path) as file:
            figure.savefig(file, format=kind, dpi=100)


def overlay(results: Sequence[tuple[str, Mapping[str, Panel]]], title: str) -> dict[str, Panel]:
    """Put the lines of named results together, in one panel for each pair of axes and title."""
    merged: dict[str, dict[str, Line]] = {}
    for name, panels in results:
        for own_title, panel in panels.items():
            for line_name, line in panel.items():
                axes = f"{line['y_label']} by {line['x_label']}"
                heading = [title, own_title * (len(panels) > 1), axes]
                lines = merged.setdefault(": ".join(filter(None, heading)), {})
                label = ": ".join(
                    filter(None, [name * (len(results) > 1 or not line_name), line_name])
                )
                while label in lines:
                    label += "'"
                lines[label] = line
    return {title: next(iter(merged.values()))} if len(merged) == 1 else dict(merged)


def _draw_panel(axes: Axes, title: str, panel: Panel, names: list[str]) -> None:
    """A line's place among the figure's `names` gives it the same look in every panel."""
    handles = []
    for number, line in zip(map(names.index, panel), panel.values(), strict=True):
        x, y, low, high = (np.array(line.get(key, line["y"]), float) for key in _COLUMNS)
        marker = "o" if len(x) <= _MOST_MARKERS else ""
        dashes = _DASHES[number // 10 % len(_DASHES)]
        handles += axes.plot(
            x, y, f"C{number % 10}", marker=marker, markersize=4, linewidth=1.4, linestyle=dashes
        )
        axes.fill_between(x, low, high, color=handles[-1].get_color(), alpha=0.15, linewidth=0)
        if len(x):
            axes.set(xlabel=line["x_label"], ylabel=line["y_label"])
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        numbers = np.concatenate([[], *(np.array(line[name], float) for line in panel.values())])
        values = numbers[np.isfinite(numbers)].tolist()
        wide = values and min(values) > 0 and max(values) > max(1, _LOG_RATIO * min(values))
        if wide and not (name == "x" and _evenly_spaced(values)):
            axes.set(
                **{f"{name}scale": "log", f"{name}lim": (min(values) / 1.3, max(values) * 1.3)}
            )
            axis.set_minor_locator(NullLocator())
            narrow = max(values) < _LOG_RATIO**2 * min(values)
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
        if name == "x" and 0 < len(set(values)) <= _MOST_TICKS:
            axis.set_ticks(sorted(set(values)))
        axis.set_major_formatter(FuncFormatter(_tick_label))
    axes.set_title(title)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if any(panel):
        # Below the axes, since no place inside them is sure to be free of lines.
        longest = max(map(len, panel))
        axes.legend(
            handles,
            list(panel),
            loc="upper center",
            bbox_to_anchor=(0.5, -0.17),
            ncols=max(1, _LEGEND_CHARACTERS // (longest + _HANDLE_CHARACTERS)),
            fontsize=8,
            frameon=False,
        )


def _evenly_spaced(values: Sequence[float]) -> bool:
    gaps = np.diff(np.unique(values))
    return len(gaps) > 1 and np.allclose(gaps, gaps[0])


def _tick_label(value: float, position: int) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size and round(value) % (size / 100) == 0:
            return f"{value / size:g}{suffix}"
    return f"{value:,g}"
