"""Writes the figures of a study for a person."""

from collections.abc import Mapping
from typing import Any

from planrl.commands.common import duration


def describe(figures: Mapping[str, Any], style: str = ",.1f") -> str:
    """Write one of `Results.summary()["scores"]`: for several runs, with interval and median."""
    text = format(figures["mean"], style)
    if not figures["interval"]:
        return text
    low, high = figures["interval"]
    return f"mean {text} (95%: {low:{style}} to {high:{style}}), median {figures['median']:{style}}"


def usual_rows(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return the steps, the time and the group, which every learning command prints."""
    several, simulated = summary["agents"] > 1, summary["clock"] == "simulated"
    each = " per agent" * several
    rows = {
        "steps": f"{summary['steps']:,}{each}"
        + f", in each of {summary['runs']} runs" * (summary["runs"] > 1),
        "simulated time" if simulated else "time": f"{duration(summary['learn_seconds'])} "
        f"({summary['steps_per_second']:,.0f} steps a second{each})",
    }
    if several:
        rows["group"] = f"{summary['agents']} agents, {summary['method']}, {summary['transport']}"
    if summary["period"]:
        size = summary["message_size"]
        rows["exchanges"] = (
            f"--period {summary['period']}{f' --message-size {size}' if size else ''}, "
            f"{summary['communication_share']:.0%} of the {'simulated ' * simulated}time"
        )
    return rows
