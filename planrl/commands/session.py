"""What every learning command does around its own work: MPI, the folder, progress, the report."""

import contextlib
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from planrl.commands.common import (
    announce_compiling,
    load_plots,
    print_json,
    print_summary,
)
from planrl.commands.summaries import usual_rows
from planrl.errors import InputError
from planrl.experiments.task_files import TaskFiles
from planrl.parallel.former_defaults import former_group_settings
from planrl.parallel.job import current_world
from planrl.parallel.launcher import is_child_of_rank
from planrl.parallel.settings import AUTO, FORMAT_1_UPDATE, OWNERS, GroupConfig, LearningBudget

if TYPE_CHECKING:
    from planrl.experiments.folders import Folder
    from planrl.experiments.results import Results
    from planrl.experiments.studies import Study

# Options that may change when a run is resumed.
_INCIDENTAL = {
    "out",
    "as_json",
    "resume",
    "accept_changes",
    "checkpoint_every",
    "processes",
    "compare",
    "names",
}

# Where a command that must keep its agent makes a folder, if it is given none.
_NEW_FOLDERS = Path("runs")


@dataclass
class Session:
    """One call of a command. Every MPI rank has one, and only rank 0's prints."""

    group_options: dict[str, Any] = field(default_factory=dict)
    """Those that the user gave."""
    runs: int = 1
    processes: int | None = None
    seed: int = 0
    out: Path | None = None
    checkpoint_every: float = 60.0
    resume: bool = False
    accept_changes: bool = False
    as_json: bool = False

    def __enter__(self) -> Self:
        if self.resume and not self.out:
            raise InputError("--resume needs --out, the folder of the work to go on with")
        if self.accept_changes and not self.resume:
            raise InputError("--accept-changes needs --resume")
        self.world = current_world(mpi=self.group_options.get("transport") == "mpi")
        self.is_root = self.world.rank == 0
        if is_child_of_rank() and self.group_options.get("transport", AUTO) == AUTO:
            click.echo("Note: this is an MPI rank's child process, so it works alone.", err=True)
        self.task_files = TaskFiles()
        self._folder: Folder | None = None
        self._has_new_folder = False
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.world.guard())
            self._check_ranks_agree()
            if self.out and self.resume:
                self._keep_former_update(self.out)
            self._stack = stack.pop_all()
        if self.is_root:
            announce_compiling()
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._stack.__exit__(kind, error, traceback)
        if isinstance(error, KeyboardInterrupt) and not self.is_root:
            # Exit with 0, since a launcher may kill rank 0 as soon as another rank fails.
            raise click.exceptions.Exit(0)

    def study(
        self,
        make_agent: Callable[[int, int], Any],
        score: Callable[[Any, int], Mapping[str, float]],
        budget: LearningBudget,
        **fields: Any,
    ) -> "Study":
        """Return a `Study` with the group, runs and seed of the options, and any other `fields`."""
        from planrl.experiments.studies import Study

        group = GroupConfig(**self.group_options)
        return Study(make_agent, score, budget, group, self.runs, self.seed, **fields)

    def ensure_folder(self, name: str) -> None:
        """Without --out, make a new folder for the results, with `name` in its own."""
        from planrl.experiments.folders import Folder

        if self.out:
            return
        made = Folder.new(_NEW_FOLDERS, name) if self.is_root else None
        self.out, self._has_new_folder = self.world.allgather(made)[0], True
        if made:
            self._stack.callback(_remove_if_empty, made, _NEW_FOLDERS)
            click.echo(f"Saving to {made}", err=True)

    def folder(
        self, files: Iterable[str] = (), group: GroupConfig | None = None
    ) -> "Folder | None":
        """Claim the --out folder, for the usual files and those that match the patterns `files`.

        `group` must have its size and transport resolved, since under a launcher no option tells.
        """
        from planrl.experiments.folders import Folder

        if not self.out:
            return None
        self._folder = folder = Folder(self.out, self.task_files)
        if self.is_root:
            settings = self.settings()
            self.task_files.add_modules()
            for name, value in settings.items():
                if isinstance(value, Path):
                    self.task_files.add(value, f"--{name}")
            placed = {"agents": group.agents, "transport": group.transport} if group else {}
            claim = folder.claimed(settings, self.resume, files, self.accept_changes, placed)
            self._stack.enter_context(claim)
            self._stack.push(self._say_how_to_go_on)
        self.world.allgather(None)
        return folder

    def settings(self) -> dict[str, Any]:
        """Return the command and the options that decide its result."""
        context = click.get_current_context()
        options = {name: v for name, v in context.params.items() if name not in _INCIDENTAL}
        given = {name: self.group_options[name] for name in OWNERS if name in self.group_options}
        options |= given
        as_default = GroupConfig(), GroupConfig(update=FORMAT_1_UPDATE)
        if given and options["method"] == AUTO and GroupConfig(**given) in as_default:
            # Nothing else here would tell an option that is given its default from one left out.
            options["method"] = GroupConfig(**given).implied_method or AUTO
        # The whole path, since `budget planq` and `planq` have the same name and options.
        command = context.command_path.removeprefix(context.find_root().command_path).strip()
        return {"command": command, **options}

    @contextlib.contextmanager
    def progress(self, description: str) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes the share done. The bar appears on a terminal only."""
        from planrl.agents.callbacks import showing_progress

        is_shown = self.is_root and sys.stderr.isatty()

        def report(share: float) -> None:
            show(share)
            if self._folder:
                self._folder.note_task_files()

        with showing_progress(is_shown, description, transient=True) as show:
            yield report

    def run(self, study: "Study", files: Iterable[str] = ()) -> "Results | None":
        """Perform a study, and return its results on rank 0. `files` are as for `folder`."""
        from planrl.experiments.runner import Runner
        from planrl.parallel.resolve import place

        folder = self.folder(files, place(study.group, study.budget))
        if not folder:
            study = study.without_curve()
        with self.progress("Learning") as show:
            results = Runner(folder, self.checkpoint_every, self.processes, show).run(study)
        return results if self.is_root else None

    def report(
        self, results: "Results", title: str, rows: Mapping[str, str], fields: Mapping[str, Any]
    ) -> None:
        """Publish the command's `rows` and JSON `fields` with the usual ones."""
        summary = {**results.summary(), **fields}
        panels = {title: {"": results.curve()}}
        self.publish(title, {**rows, **usual_rows(summary)}, summary, panels, results.failures)

    def publish(
        self,
        title: str,
        rows: Mapping[str, str],
        fields: Mapping[str, Any],
        panels: Mapping[str, Any],
        failures: Sequence[str] = (),
    ) -> None:
        """Save, print and draw, in that order. If any saving has failed, so does the command."""
        from planrl.experiments.folders import PLOT, RESULTS

        try:
            if self._folder:
                self._folder.write(RESULTS, {"results": fields, "panels": panels})
        except InputError as error:
            failures = [*failures, str(error)]
        self.show(title, rows, fields)
        if failures:
            raise InputError(failures[0])
        # Loading Matplotlib takes as long as many a run, so a picture comes only with --out.
        if self._folder and not self._has_new_folder:
            load_plots().draw(self._folder.path / PLOT, panels)

    def show(self, title: str, rows: Mapping[str, str], fields: Mapping[str, Any]) -> None:
        """Print `rows` for a person, or `fields` as JSON."""
        if self.as_json:
            print_json(fields)
        else:
            print_summary(title, rows)

    def _check_ranks_agree(self) -> None:
        """Ranks share one group or one study, which would mix up the work of unlike commands."""
        first, *others = self.world.allgather(self.settings()) if self.world.size > 1 else [{}]
        for rank, settings in enumerate(others, 1):
            for name in (name for name in first if repr(settings.get(name)) != repr(first[name])):
                raise InputError(
                    f"MPI ranks run one command together, but rank 0 has {name} {first[name]} "
                    f"and rank {rank} has {settings.get(name)}"
                )

    def _keep_former_update(self, out: Path) -> None:
        """Work that began with the default update of format 1 goes on with it."""
        from planrl.experiments.folders import Folder

        began_with = self.world.allgather(Folder(out).settings() if self.is_root else {})[0]
        self.group_options |= former_group_settings(self.group_options, began_with)

    def _say_how_to_go_on(self, kind: Any, error: Any, traceback: Any) -> None:
        if error and self._folder and self._folder.has_work():
            option = f"--out {shlex.quote(str(self.out))} " * self._has_new_folder
            click.echo(f"The work so far is in {self.out}; go on with {option}--resume.", err=True)


def _remove_if_empty(*folders: Path) -> None:
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()
