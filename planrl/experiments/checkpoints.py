"""Keeps a group's state in one file, so that a run that is cut short can go on."""

import contextlib
import dataclasses
import inspect
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from planrl.agents.archive import Header, read_archive, write_archive
from planrl.agents.base import Agent
from planrl.agents.saving import adopt_settings
from planrl.arguments import check_float
from planrl.domains.adapter import layers
from planrl.errors import InputError
from planrl.experiments.ownership import owning
from planrl.experiments.task_files import TaskFiles
from planrl.experiments.task_values import TaskValues, functions_of
from planrl.jit.hashing import text_key
from planrl.parallel.former_defaults import former_group_settings, former_learner_settings
from planrl.parallel.likeness import env_settings
from planrl.parallel.worker import Worker
from planrl.parallel.worker_group import WorkerGroup

_REMEDY = "pass Checkpoint(path, accept_changes=True)"


@dataclass(frozen=True)
class Checkpoint:
    """A file that is written every so often and when learning stops, and resumed from if it exists.

    Rank 0 alone reads and writes it, in one piece: a kill cannot leave members of different ages.

    Args:
        path: The file. One job at a time may use it.
        every_seconds: The time between two writes.
        accept_changes: Go on although the task's code, constants, files or arguments have changed.

    Example:
        planrl.train_group(make_agent, 10**6, agents=4, checkpoint=planrl.Checkpoint("run", 30))
    """

    path: str | Path
    every_seconds: float = 60.0
    accept_changes: bool = False

    def __post_init__(self) -> None:
        check_float("the time between checkpoints", self.every_seconds, least=0)

    @contextlib.contextmanager
    def claimed(self, make_agent: object = None) -> Iterator["TaskRecord"]:
        """Own the file, and record the files and values that the task reads meanwhile."""
        path, files, values = Path(self.path).expanduser(), TaskFiles(), TaskValues()
        files.ignore(path)
        values.add(make_agent)
        with owning(path, path.parent / f".{path.name}.lock"), files.recording():
            yield TaskRecord(files, values)


class TaskRecord(NamedTuple):
    """What a task is made of, by which a change to it is noticed."""

    files: TaskFiles
    values: TaskValues


class Checkpointer:
    """Saves and restores one group. Under MPI all ranks call every method.

    Without a `record` it leaves the task unchecked, for a caller that has checked it already.
    """

    def __init__(
        self, checkpoint: Checkpoint, workers: WorkerGroup, record: TaskRecord | None = None
    ) -> None:
        self.checkpoint, self._workers, self._record = checkpoint, workers, record
        self._path = Path(checkpoint.path).expanduser()
        self.every_seconds = checkpoint.every_seconds
        self._settings = _settings(workers)
        self._task = _describe_task(workers.agents[0], record) if record else {}
        self._warned = False

    def resume(self) -> bool:
        """Restore the group from the file, if there is one."""
        world, found = self._workers.world, None
        if world.rank == 0 and self._path.exists():
            found = read_archive(self._path, "checkpoint")
        try:
            if found:
                self._check(found[0])
            if found := world.allgather(found)[0]:
                self._adopt_settings(found[0])
                self._workers.load_state_dict(*found)
        except (AttributeError, LookupError, TypeError) as error:
            raise InputError(
                f"{self._path} is damaged: its header is incomplete ({error})"
            ) from None
        return bool(found)

    def save(self) -> None:
        """Write the file. If that fails the last one stands, and learning goes on."""
        state = self._workers.state_dict()
        if not state:
            return
        header = {"settings": self._settings, **state[0]}
        if self._record:
            files, values = self._record
            files.add_modules()
            values.update()
            header |= {"task": self._task, "files": files.digests.copy(), "values": values.digests}
            header["finished"] = self._workers.step_budget.spent
        try:
            write_archive(self._path, "checkpoint", header, state[1])
        except InputError as error:
            if not self._warned:
                print(f"Warning: no checkpoint was saved: {error}", file=sys.stderr)
            self._warned = True

    def _adopt_settings(self, header: Header) -> None:
        """A run that began with the defaults of an earlier release keeps them to its end."""
        workers = self._workers
        if former := former_group_settings(vars(workers.requested), header["settings"]):
            workers.change(**former)
            self._settings |= former
        for place, worker in enumerate(workers.workers):
            if adopt_settings(worker.agent, header["members"][worker.endpoint.rank]["agent"]):
                workers.workers[place] = Worker(worker.step_budget, worker.endpoint, workers.group)

    def _check(self, header: Header) -> None:
        saved, workers = header.get("settings", {}), self._workers
        former = former_learner_settings(workers.agents[0], saved, header["format"])
        former |= former_group_settings(vars(workers.requested), saved)
        check_same_settings(self._path, saved, self._settings | former)
        if not self._record or self.checkpoint.accept_changes:
            return
        files, values = self._record
        files.check(header.get("files", {}), self._path, _REMEDY)
        for aspect, began_with in header.get("task", {}).items():
            if self._task.get(aspect, began_with) != began_with:
                raise InputError(
                    f"cannot resume {self._path}: it began with {aspect} {began_with}, not "
                    f"{self._task[aspect]}. If the task is still the same, {_REMEDY}"
                )
        values.check(header.get("values", {}), self._path, header.get("finished", False), _REMEDY)


def _settings(workers: WorkerGroup) -> Header:
    first = workers.agents[0]
    learner = {**first.settings(), "seed": first.seed}
    settings = {
        **learner,
        **dataclasses.asdict(workers.requested),
        **dataclasses.asdict(workers.budget),
    }
    settings["start"] = workers.origin and workers.origin.identity
    return dict(json.loads(json.dumps(settings)))


def _describe_task(agent: Agent, record: TaskRecord) -> dict[str, str]:
    """Note the task's code, and describe what may have been read before recording began."""
    files, values = record
    files.add_modules()
    holders = [*layers(agent.env), getattr(agent, "model", None)]
    values.add(*(function for holder in holders for function in functions_of(holder)))
    kind = type(agent.env.unwrapped)
    if not kind.__module__.startswith(("planrl.", "gymnasium.")):
        with contextlib.suppress(TypeError, OSError):  # a notebook's class has no file
            files.add(inspect.getfile(kind))
    task = env_settings(agent.env)
    if problem := getattr(getattr(agent, "model", None), "problem", None):
        schemas = [schema._replace(source=None) for schema in problem.schemas]
        task["PDDL"] = (
            f"{text_key(repr(dataclasses.replace(problem, schemas=schemas))) % 2**32:08x}"
        )
    return task


def check_same_settings(path: Path, saved: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse to resume the work at `path` with other settings than it began with."""
    for name, value in given.items():
        if saved.get(name) != value:
            raise InputError(
                f"cannot resume {path}: it began with {name.replace('_', ' ')} {saved.get(name)}, "
                f"not {value}"
            )
