"""Keeps a group's state in one file, so that a run that is cut short can go on."""

import dataclasses
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planrl.agents.archive import Header, read_archive, write_archive
from planrl.arguments import number
from planrl.errors import InputError
from planrl.parallel.team import Team


@dataclass(frozen=True)
class Checkpoint:
    """A file that is written every so often and on Ctrl-C, and resumed from if it exists.

    Rank 0 alone reads and writes it, in one piece: a kill cannot leave members of different ages.
    """

    path: str | Path
    every_seconds: float = 60.0

    def __post_init__(self) -> None:
        number("the time between checkpoints", self.every_seconds, least=0)


class Keeper:
    """Saves and restores one team. Under MPI all ranks call every method."""

    def __init__(self, checkpoint: Checkpoint, team: Team) -> None:
        self._path, self._team = Path(checkpoint.path).expanduser(), team
        self.every_seconds = checkpoint.every_seconds
        self._settings = _settings(team)
        self._warned = False

    def resume(self) -> bool:
        """Restore the team from the file, if there is one."""
        world, found = self._team.world, None
        if world.rank == 0 and self._path.exists():
            found = read_archive(self._path, "checkpoint")
            check_same_settings(self._path, found[0].get("settings", {}), self._settings)
        found = world.everyones(found)[0]
        if found:
            try:
                self._team.restore(*found)
            except (KeyError, IndexError, TypeError) as error:
                raise found[1].damaged(f"its header is incomplete ({error})") from None
        return bool(found)

    def save(self) -> None:
        """Write the file. If that fails the last one stands, and learning goes on."""
        state = self._team.state()
        if not state:
            return
        try:
            write_archive(
                self._path, "checkpoint", {"settings": self._settings, **state[0]}, state[1]
            )
        except InputError as error:
            if not self._warned:
                print(f"Warning: no checkpoint was saved: {error}", file=sys.stderr)
            self._warned = True


def _settings(team: Team) -> Header:
    first = team.agents[0]
    learner = {**first.settings(), "seed": first.seed}
    settings = {**learner, **dataclasses.asdict(team.group), **dataclasses.asdict(team.budget)}
    return dict(json.loads(json.dumps(settings)))


def check_same_settings(path: Path, saved: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse to resume the work at `path` with other settings than it began with."""
    for name, value in given.items():
        if saved.get(name) != value:
            raise InputError(
                f"cannot resume {path}: it began with {name.replace('_', ' ')} {saved.get(name)}, "
                f"not {value}"
            )
