"""Performs all the runs of a study: on every core, and so that it can be resumed."""

import contextlib
import dataclasses
import secrets
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from planrl.agents.archive import read_archive
from planrl.agents.base import Agent
from planrl.agents.saving import restore, save
from planrl.errors import InputError
from planrl.experiments.checkpoints import Checkpoint
from planrl.experiments.folders import AGENT, Folder
from planrl.experiments.pool import OnlyHere, Pool, Result
from planrl.experiments.results import Results
from planrl.experiments.studies import Run, Study
from planrl.parallel.job import current_world
from planrl.parallel.resolve import core_count
from planrl.parallel.settings import GroupConfig
from planrl.parallel.world import World


@dataclass(frozen=True)
class Runner:
    """Under MPI all ranks call `run`. A group on another transport spreads its runs over them."""

    folder: Folder | None = None
    """Keeps checkpoints, finished runs and the first run's agent. What it holds is not redone."""
    checkpoint_seconds: float = 60.0
    processes: int | None = None
    """By default as many as the cores allow."""
    progress: Callable[[float], None] = lambda share: None
    alone: bool = False
    """Whether this process works by itself, even in an MPI job."""
    _pool: Pool = field(default_factory=Pool, init=False, repr=False, compare=False)

    def run(self, study: Study) -> Results:
        """Return the results, which on rank 0 include the first run's agent."""
        study = study.placed()
        world = World() if self.alone else current_world(mpi=study.group.transport == "mpi")
        with world.guard():
            runs = world.allgather(self._finished() if world.rank == 0 else {})[0]
            saving = _Saving(
                self.folder if world.rank == 0 or study.group.transport != "mpi" else None
            )
            # Before any more work, since the file may turn out not to suit the task.
            agents = {0: self._saved_agent(study)} if 0 in runs and world.rank == 0 else {}
            pending = [run for run in range(study.runs) if run not in runs]
            checkpoints = {run: self._checkpoint(run) for run in pending}
            show = OnlyHere(self.progress)
            keep_first = OnlyHere[Agent](lambda agent: agents.update({0: agent}))

            def perform(run: int) -> tuple[Run, str | None]:
                def progress(share: float) -> None:
                    show((run + share) / study.runs)

                keep = saving.keep_agent if run == 0 else lambda agent: None
                record, agent = study.perform(run, checkpoints[run], progress, keep)
                if run == 0:
                    keep_first(agent)
                return record, saving.keep_record(run, record)

            outcomes = dict(zip(pending, self.spread(study, perform, pending), strict=True))
        runs |= {run: record for run, (record, _) in outcomes.items()}
        failures = [failure for _, failure in outcomes.values() if failure]
        file = self.folder.path / AGENT if self.folder and not saving.agent_failure else None
        return Results(
            study, [runs[run] for run in range(study.runs)], agents.get(0), file, failures
        )

    def remembered(self, name: str, kind: type[Result], work: Callable[[], Result]) -> Result:
        """Return the dataclass that the journal has under `name`, or else do and record `work`."""
        if not self.folder:
            return work()
        world = current_world()
        saved = world.allgather(None if world.rank else self.folder.finished().get(name))[0]
        result = kind(**saved) if saved else work()
        if not saved and world.rank == 0:
            self.folder.record(name, vars(result))
        return result

    def spread(
        self, study: Study, perform: Callable[[int], Result], runs: list[int]
    ) -> list[Result]:
        """Perform some runs of a study that has been placed, side by side where that helps."""
        if study.group.transport == "mpi":
            return [perform(run) for run in runs]
        world = World() if self.alone else current_world()
        processes = self.processes or _room_for(study.group)
        if len(runs) > 1 and max(processes, world.size) > 1:
            _compile_once(study, world)
        return self._pool.spread(perform, runs, world, processes)

    def _finished(self) -> dict[int, Run]:
        """A run whose record is damaged, or whose agent has gone, is done again."""
        runs = {}
        for name, record in self.folder.finished().items() if self.folder else ():
            with contextlib.suppress(TypeError, ValueError):
                runs[int(name)] = Run(**record)
        if self.folder and not (self.folder.path / AGENT).exists():
            runs.pop(0, None)
        return runs

    def _saved_agent(self, study: Study) -> Agent:
        assert self.folder
        with study.scope():
            agent = study.make_agent(study.seed, 0)
            agent = study.origin.blank_like(agent) if study.origin else agent
            restore(agent, *read_archive(self.folder.path / AGENT, "agent"))
        return agent

    def _checkpoint(self, run: int) -> Checkpoint | None:
        if not self.folder:
            return None
        return Checkpoint(self.folder.checkpoint(run), self.checkpoint_seconds)


def _room_for(group: GroupConfig) -> int:
    return max(1, core_count() // (group.agents or 1 if group.transport != "simulated" else 1))


def _compile_once(study: Study, world: World) -> None:
    with world.leader_first(), study.scope():
        study.changed(agents=min(2, study.group.agents or 1)).workers(0)


class _Saving:
    """If the disk is full the study still ends, so that its results can be printed."""

    def __init__(self, folder: Folder | None) -> None:
        self._folder = folder
        self.agent_failure: str | None = None

    def keep_agent(self, agent: Agent) -> None:
        if not self._folder:
            return
        try:
            save(agent, self._folder.path / AGENT)
            self.agent_failure = None
        except InputError as error:
            self.agent_failure = f"the agent was not saved: {error}"
            # Said at once, since scoring or a signal may yet end the command.
            print(f"Warning: {self.agent_failure}{_rescue(agent)}", file=sys.stderr)

    def keep_record(self, run: int, record: Run) -> str | None:
        """Mark a run as finished, or return why it cannot be. Its checkpoint then stays."""
        if not self._folder:
            return None
        if run == 0 and self.agent_failure:
            return self.agent_failure
        try:
            self._folder.record(str(run), dataclasses.asdict(record))
        except InputError as error:
            return f"run {run} was not saved: {error}"
        self._folder.checkpoint(run).unlink(missing_ok=True)
        return None


def _rescue(agent: Agent) -> str:
    """Try the temporary folder, which is often on another disk, and say how that went."""
    try:
        path = Path(tempfile.gettempdir(), f"rescued-{secrets.token_hex(4)}.planrl")
        save(agent, path)
    except (InputError, OSError):
        return ""
    return f"; it is in {path} instead"
