"""`planrl reproduce`: the experiments of the two papers, as data and figures."""

from pathlib import Path
from typing import Any

import click

from planrl.commands.common import json_option, load_plots, print_json, print_summary, seed_option
from planrl.commands.group_options import processes_option, resume_option
from planrl.commands.session import Session
from planrl.errors import InputError


@click.command("reproduce")
@click.argument("names", nargs=-1)
@click.option("--quick", is_flag=True, help="Fewer runs and points: all experiments in minutes.")
@click.option("--list", "listing", is_flag=True, help="Name the experiments and stop.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="reproduced",
    metavar="DIR",
    help="Write NAME.json and NAME.png to this folder.",
)
@resume_option
@processes_option
@seed_option
@json_option
def command(names: tuple[str, ...], quick: bool, listing: bool, **options: Any) -> None:
    """Repeat the experiments NAMES of Grounds (2007) and Kretchmar (2002): by default all."""
    with Session(**options) as session:
        from planrl.experiments.catalogue import EXPERIMENTS

        if unknown := [name for name in names if name not in EXPERIMENTS]:
            raise InputError(
                f"no experiment is called {unknown[0]}; there are {', '.join(EXPERIMENTS)}"
            )
        chosen = {name: EXPERIMENTS[name] for name in names or EXPERIMENTS}
        if not listing:
            _reproduce(session, chosen, quick)
        elif session.is_root:
            titles = {name: experiment.title for name, experiment in chosen.items()}
            session.show("Experiments", titles, titles)


def _reproduce(session: Session, chosen: dict[str, Any], quick: bool) -> None:
    from planrl.experiments.sweeps import Sweep
    from planrl.parallel.resolve import core_count

    folder = session.folder(f"{name}.{kind}" for name in chosen for kind in ("json", "png"))
    assert folder
    sweep, processes = Sweep(folder, quick, session.seed), session.processes or core_count()
    with session.progress("Measuring") as show:
        results = sweep.measure(list(chosen.values()), session.world, processes, show)
    if not session.is_root:
        return
    figures = {}
    for name, experiment in chosen.items():
        figures[name] = {panel.title: sweep.lines(panel, results) for panel in experiment.panels}
        folder.write(f"{name}.json", {"title": experiment.title, "panels": figures[name]})
    for name in chosen:
        load_plots().draw(folder.path / f"{name}.png", figures[name])
    if session.as_json:
        print_json({"out": str(folder.path), "quick": quick, "experiments": figures})
        return
    for name, panels in figures.items():
        for title, lines in panels.items():
            print_summary(f"{name}: {title}", {line: _describe_line(lines[line]) for line in lines})
    click.echo(f"The data and figures are in {folder.path}")


def _describe_line(line: dict[str, Any]) -> str:
    """Write a line's points, or for a curve how it ends."""
    if not line["y"]:
        return "diverged"
    points = [
        f"{x:,.7g}: {'not reached' if y is None else format(y, ',.0f' if y >= 1e3 else '.3g')}"
        for x, y in zip(line["x"], line["y"], strict=True)
    ]
    shown = points if len(line.get("cells", ())) == len(points) else points[-1:]
    return f"{line['y_label']} at {line['x_label']} {', '.join(shown)}"
