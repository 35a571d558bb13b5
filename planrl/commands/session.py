"""What every learning command does around its own work: MPI, the folder, progress, the report."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from planrl.commands.common import (
    announce_compiling,
    duration,
    print_json,
    print_summary,
    progress_bar,
)
from planrl.errors import InputError
from planrl.parallel.settings import Budget, Group
from planrl.parallel.world import current_world

if TYPE_CHECKING:
    from planrl.experiments.folders import Folder
    from planrl.experiments.results import Results
    from planrl.experiments.studies import Study

# Options that may change when a run is resumed.
_INCIDENTAL = ("out", "as_json", "resume", "checkpoint_every", "processes", "names")


@dataclass
class Session:
    """One call of a command. Every MPI rank has one, and only that of rank 0 `speaks`."""

    group_options: dict[str, Any] = field(default_factory=dict)
    """Those that have a value. A command may add defaults of its own before it makes a study."""
    runs: int = 1
    processes: int | None = None
    seed: int = 0
    out: Path | None = None
    checkpoint_every: float = 60.0
    resume: bool = False
    as_json: bool = False

    def __enter__(self) -> Self:
        if self.resume and not self.out:
            raise InputError("--resume needs --out, the folder of the work to go on with")
        self.world = current_world(mpi=self.group_options.get("transport") == "mpi")
        self.speaks = self.world.rank == 0
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(self.world.guard())
        if self.speaks:
            announce_compiling()
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._stack.__exit__(kind, error, traceback)
        if isinstance(error, KeyboardInterrupt):
            if not self.speaks:
                # Quietly, since a launcher may kill rank 0 as soon as another rank fails.
                raise click.exceptions.Exit(0)
            if self.out and any(self.out.glob("settings.json")):
                click.echo(f"The work so far is in {self.out}; go on with --resume.", err=True)

    def study(
        self,
        make_agent: Callable[[int, int], Any],
        score: Callable[[Any, int], Mapping[str, float]],
        budget: Budget,
        **fields: Any,
    ) -> "Study":
        """Return a `Study` with the group, runs and seed of the options, and any other `fields`."""
        from planrl.experiments.studies import Study

        group = Group(**self.group_options)
        return Study(make_agent, score, budget, group, self.runs, self.seed, **fields)

    def folder(self, files: Iterable[str] = ()) -> "Folder | None":
        """Claim the --out folder, for the usual files and those that match the patterns `files`."""
        from planrl.experiments.folders import Folder

        if not self.out:
            return None
        folder = Folder(self.out)
        if self.speaks:
            self._stack.enter_context(folder.claimed(self.settings(), self.resume, files))
        self.world.everyones(None)
        return folder

    def settings(self) -> dict[str, Any]:
        """Return the command and the options that decide its result."""
        context = click.get_current_context()
        options = {name: v for name, v in context.params.items() if name not in _INCIDENTAL}
        # The whole path, since `budget planq` and `planq` have the same name and options.
        command = context.command_path.removeprefix(context.find_root().command_path).strip()
        return {"command": command, **options}

    @contextlib.contextmanager
    def progress(self, description: str) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes the share done."""
        process = os.getpid()  # a forked helper must leave the bar alone
        with progress_bar(description, self.speaks) as show:
            yield lambda share: show(share) if os.getpid() == process else None

    def run(self, study: "Study", files: Iterable[str] = ()) -> "Results | None":
        """Perform a study, and return its results on rank 0. `files` are as for `folder`."""
        from planrl.experiments.runner import Runner

        folder = self.folder(files)
        if not folder:
            study = study.changed(probe=None)
        with self.progress("Learning") as show:
            results = Runner(folder, self.checkpoint_every, self.processes, show).run(study)
        return results if self.speaks else None

    def report(
        self, results: "Results", title: str, rows: Mapping[str, str], fields: Mapping[str, Any]
    ) -> None:
        """Print the command's `rows` or JSON `fields` with the usual ones, and fill the folder."""
        summary = {**results.summary(), **fields}
        self.show(title, {**rows, **_usual_rows(summary)}, summary)
        if self.out:
            self.save(summary, {title: {"": results.curve()}})

    def show(self, title: str, rows: Mapping[str, str], fields: Mapping[str, Any]) -> None:
        """Print `rows` for a person, or `fields` as JSON."""
        if self.as_json:
            print_json(fields)
        else:
            print_summary(title, rows)

    def save(self, fields: Mapping[str, Any], panels: Mapping[str, Any]) -> None:
        """Write the results and their picture into the claimed folder."""
        from planrl.experiments.folders import PLOT, RESULTS, Folder
        from planrl.experiments.plots import draw

        assert self.out
        folder = Folder(self.out)
        folder.write(RESULTS, {"results": fields, "panels": panels})
        draw(folder.path / PLOT, panels)


def describe(figures: Mapping[str, Any], style: str = ",.1f") -> str:
    """Write one of `Results.summary()["scores"]`: for several runs, with interval and median."""
    text = format(figures["mean"], style)
    if not figures["interval"]:
        return text
    low, high = figures["interval"]
    return f"mean {text} (95%: {low:{style}} to {high:{style}}), median {figures['median']:{style}}"


def _usual_rows(summary: Mapping[str, Any]) -> dict[str, str]:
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
