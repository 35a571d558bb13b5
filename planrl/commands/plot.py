"""`planrl plot`: overlays saved results."""

from pathlib import Path

import click

from planrl.commands.common import json_option, load_plots, print_json
from planrl.errors import InputError


@click.command("plot")
@click.argument("results", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--label", "labels", multiple=True, help="A name for each result, in order.")
@click.option("--title", default="")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="plot.png",
    help="A new .png, .svg or .pdf file.",
)
@json_option
def command(
    results: tuple[Path, ...], labels: tuple[str, ...], title: str, out: Path, as_json: bool
) -> None:
    """Draw the curves of RESULTS together: --out folders, or the JSON files in them."""
    from planrl.experiments.folders import read_panels

    if labels and len(labels) != len(results):
        raise InputError(
            f"expected a --label for each of {len(results)} results, found {len(labels)}"
        )
    if out.exists():
        raise InputError(f"{out} exists already: choose another name with --out")
    names = labels or map(str, results)
    plots = load_plots()
    panels = plots.overlay(list(zip(names, map(read_panels, results), strict=True)), title)
    plots.draw(out, panels)
    if as_json:
        print_json({"plot": str(out), "panels": {name: list(p) for name, p in panels.items()}})
    else:
        click.echo(f"Wrote {out}")
