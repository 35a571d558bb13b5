"""Performs all the runs of a study: on every core, and so that it can be resumed."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass

from planrl.agents.archive import read_archive
from planrl.agents.base import Agent
from planrl.agents.saving import restore, save
from planrl.errors import InputError
from planrl.experiments.checkpoints import Checkpoint
from planrl.experiments.folders import AGENT, Folder
from planrl.experiments.results import Results
from planrl.experiments.spreading import Result, core_count, spread
from planrl.experiments.studies import Run, Study
from planrl.parallel.choices import place
from planrl.parallel.settings import Group
from planrl.parallel.world import Interrupted, World, current_world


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

    def run(self, study: Study) -> Results:
        """Return the results, which on rank 0 include the first run's agent."""
        study = study.changed(group=place(study.group, study.budget))
        world = World() if self.alone else current_world(mpi=study.group.transport == "mpi")
        with world.guard():
            journal = self.folder.finished() if self.folder and world.rank == 0 else {}
            runs = {int(name): Run(**run) for name, run in world.everyones(journal)[0].items()}
            pending = [run for run in range(study.runs) if run not in runs]
            agents: dict[int, Agent] = {}

            def perform(run: int) -> Run:
                def progress(share: float) -> None:
                    self.progress((run + share) / study.runs)

                try:
                    record, agent = study.perform(run, self._checkpoint(run), progress)
                except Interrupted as interrupted:
                    if self.folder and run == 0 and world.rank == 0:
                        save(interrupted.training.agent, self.folder.path / AGENT)
                    raise
                if run == 0:
                    agents[0] = agent
                if self.folder and (world.rank == 0 or study.group.transport != "mpi"):
                    _keep(self.folder, run, record, agent)
                return record

            runs |= zip(pending, self.spread(study, perform, pending), strict=True)
            if self.folder and world.rank == 0 and not agents:
                agents[0] = study.make_agent(study.seed, 0)
                restore(agents[0], *read_archive(self.folder.path / AGENT, "agent"))
        return Results(study, [runs[run] for run in range(study.runs)], agents.get(0))

    def remembered(self, name: str, kind: type[Result], work: Callable[[], Result]) -> Result:
        """Return the dataclass that the journal has under `name`, or else do and record `work`."""
        if not self.folder:
            return work()
        world = current_world()
        saved = world.everyones(None if world.rank else self.folder.finished().get(name))[0]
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
        return spread(perform, runs, world, processes)

    def _checkpoint(self, run: int) -> Checkpoint | None:
        if not self.folder:
            return None
        return Checkpoint(self.folder.checkpoint(run), self.checkpoint_seconds)


def _room_for(group: Group) -> int:
    return max(1, core_count() // (group.agents or 1 if group.transport == "threads" else 1))


def _compile_once(study: Study, world: World) -> None:
    with world.leader_first():
        study.changed(agents=min(2, study.group.agents or 1)).team(0)


def _keep(folder: Folder, run: int, record: Run, agent: Agent) -> None:
    """If the disk is full the study still ends, and its results are still printed."""
    try:
        if run == 0:
            save(agent, folder.path / AGENT)
        folder.record(str(run), dataclasses.asdict(record))
    except InputError as error:
        print(f"Warning: run {run} was not saved: {error}", file=sys.stderr)
    else:
        folder.checkpoint(run).unlink(missing_ok=True)
