"""A folder of results. docs/experiments.md describes its files."""

import contextlib
import itertools
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from planrl.agents.archive import replacing
from planrl.errors import InputError
from planrl.experiments.checkpoints import check_same_settings
from planrl.experiments.ownership import owning
from planrl.experiments.task_files import TaskFiles

FORMAT = 1

SETTINGS, JOURNAL, RESULTS, PLOT = "settings.json", "runs.jsonl", "results.json", "curve.png"
AGENT = "agent.planrl"


class Folder:
    """Holds the results of one command, and what is needed to resume it."""

    def __init__(self, path: str | Path, task_files: TaskFiles | None = None) -> None:
        self.path = Path(path).expanduser()
        self._task_files = task_files or TaskFiles()
        self._task_files.ignore(self.path / SETTINGS, self.path / JOURNAL)
        self._claim: dict[str, Any] = {}

    @staticmethod
    def new(parent: Path, name: str) -> Path:
        """Make the first of `parent`/`name`-1, -2, ... that does not exist, and return its path."""
        for number in itertools.count(1):
            path = parent / f"{name}-{number}"
            try:
                parent.mkdir(exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    path.mkdir(parents=True)  # a failed job may have just removed the parent
                    break
            except OSError as error:
                raise InputError(
                    f"cannot make {path}: {error.strerror}; choose a folder with --out"
                ) from None
        return path

    @contextlib.contextmanager
    def claimed(
        self,
        settings: Mapping[str, Any],
        resume: bool,
        files: Iterable[str] = (),
        accept_changes: bool = False,
        group: Mapping[str, Any] | None = None,
    ) -> Iterator[None]:
        """Make sure, before any work, that the folder is ours and that nothing in it is lost.

        `files` are patterns for what the caller will write besides the usual. If it fails before
        it has anything to resume from, the folder is free to be used again. `group` is what the
        launcher has decided, and not the settings.
        """
        # JSON has no infinity and no NaN, so they become text.
        settings = json.loads(json.dumps(settings, default=str), parse_constant=str)
        patterns = [JOURNAL, RESULTS, PLOT, AGENT, "checkpoint-*.planrl", *files]
        with owning(self.path, self.path / ".planrl.lock"):
            if resume and (self.path / SETTINGS).exists():
                self._check_resuming(settings, group or {}, accept_changes)
            elif found := self._find([SETTINGS, *patterns]):
                raise InputError(
                    f"{self.path} already holds {found[0].name}: choose another folder"
                    + ", or go on with --resume" * (found[0].name == SETTINGS)
                )
            digests = self._task_files.digests.copy()
            self._claim = {"settings": settings, "group": group or {}, "files": digests}
            self.write(SETTINGS, self._claim)
            try:
                yield
            finally:
                self._task_files.add_modules()
                self.note_task_files()
                if not self._find(patterns):
                    (self.path / SETTINGS).unlink(missing_ok=True)

    def settings(self) -> dict[str, Any]:
        """Return those that the work here began with: none if there is no such work."""
        path = self.path / SETTINGS
        found = read_json(path).get("settings") if path.exists() else None
        return found if isinstance(found, dict) else {}

    def has_work(self) -> bool:
        """Whether resuming would save any time."""
        return bool(self._find([JOURNAL, "checkpoint-*.planrl"]))

    def note_task_files(self) -> None:
        """Add to the settings those of the task's files that it has read since the claim."""
        if self._claim and self._claim["files"] != (digests := self._task_files.digests.copy()):
            self._claim["files"] = digests
            with contextlib.suppress(InputError):  # a full disk must not stop the learning
                self.write(SETTINGS, self._claim)

    def _check_resuming(
        self, settings: dict[str, Any], group: Mapping[str, Any], accept_changes: bool
    ) -> None:
        saved = read_json(self.path / SETTINGS)
        began_with, files = saved.get("settings"), saved.get("files", {})
        began_as = saved.get("group", dict(group))
        if not (
            isinstance(began_with, dict) and isinstance(files, dict) and isinstance(began_as, dict)
        ):
            raise InputError(f"{self.path / SETTINGS} is damaged: it has no settings")
        # An option that names a file is known by what the file holds.
        moved = {name for name, value in settings.items() if value and f"--{name}" in files}
        check_same_settings(
            self.path, began_with, {n: settings[n] for n in settings if n not in moved}
        )
        check_same_settings(self.path, began_as, dict(group))
        if not accept_changes:
            digests = {path: str(digest) for path, digest in files.items()}
            self._task_files.check(digests, self.path, "add --accept-changes")

    def write(self, name: str, contents: Mapping[str, Any]) -> None:
        """Write a JSON file, atomically."""
        text = json.dumps({"format": FORMAT, **contents}, indent=1, allow_nan=False)
        with replacing(self.path / name) as file:
            file.write(f"{text}\n".encode())

    def checkpoint(self, run: int) -> Path:
        """Return where an unfinished run is kept."""
        return self.path / f"checkpoint-{run}.planrl"

    def record(self, name: str, result: Any) -> None:
        """Add a finished job to the journal. Several processes may do so at once."""
        # The leading newline ends any line that a kill or a full disk has left unfinished.
        entry = {"format": FORMAT, "name": name, "result": result, "crc": _checksum(result)}
        line = "\n" + json.dumps(entry)
        try:
            self.path.mkdir(parents=True, exist_ok=True)  # on another node than rank 0's
            with (self.path / JOURNAL).open("ab") as file:
                file.write(line.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"cannot write {self.path / JOURNAL}: {error.strerror}") from None

    def finished(self) -> dict[str, Any]:
        """Return the journal's results by name. A job whose line is damaged is done again."""
        jobs = {}
        with contextlib.suppress(FileNotFoundError), (self.path / JOURNAL).open("rb") as file:
            for line in file:
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    entry = json.loads(line)
                    found = _checksum(entry["result"])
                    if entry.get("crc", found) == found:  # The first release wrote none.
                        jobs[entry["name"]] = entry["result"]
        return jobs

    def _find(self, patterns: Iterable[str]) -> list[Path]:
        return [path for pattern in patterns for path in self.path.glob(pattern)]


def _checksum(result: Any) -> int:
    return zlib.crc32(json.dumps(result).encode())


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that `Folder.write` wrote."""
    try:
        contents = json.loads(path.read_bytes())
        version = int(contents["format"])
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or not a planrl result: {error}") from None
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT}; upgrade planrl"
        )
    return dict(contents)


def read_panels(path: Path) -> dict[str, dict[str, Any]]:
    """Return the curves of a results file, or of the one in a folder."""
    file = path / RESULTS if path.is_dir() else path
    panels: dict[str, dict[str, Any]] = read_json(file).get("panels", {})
    try:
        lines = [line for panel in panels.values() for line in panel.values()]
        for line in lines:
            columns = [line["x"], *(line.get(name, line["y"]) for name in ("y", "low", "high"))]
            if np.array(columns, float).ndim != 2 or not {"x_label", "y_label"} <= set(line):
                raise ValueError
    except (AttributeError, KeyError, TypeError, ValueError):
        lines = []
    if not lines:
        raise InputError(f"{file} holds no curves that can be drawn")
    return panels
