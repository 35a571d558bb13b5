"""Small agents and launchers for the tests of groups."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from planrl.agents.keys import note
from planrl.agents.knowledge import Estimates
from planrl.agents.tasks import TASKS
from planrl.commands import main

ROOT = Path(__file__).parents[2]
CLI = [sys.executable, str(ROOT / "cli.py")]
MPIEXEC = shutil.which(os.environ.get("MPIEXEC") or Path(sys.executable).with_name("mpiexec"))
needs_mpi = pytest.mark.skipif(not MPIEXEC, reason="the mpi extra is not installed")


def car(seed=0):
    env = TASKS["mountain-car"].env()
    return lambda rank: TASKS["mountain-car"].agent(seed, rank, env)


def weights(agent):
    """Return the weights of an agent's first table, by key."""
    table = agent.knowledge()[0]
    slots = np.arange(len(table))
    return dict(zip(table.keys_of(slots).tolist(), table.weights[slots].tolist(), strict=True))


def change(table: Estimates, key, weight, visits=1):
    """Set a weight as a learner would."""
    (slot,) = table.slots_of(np.array([key]))
    table.weights[slot] = weight
    table.visits[slot] += visits
    note(table.changes, slot)


def start(*command, ranks=None, **environment):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks else []
    return subprocess.Popen(
        [*launcher, *map(str, command)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
    )


def finish(process, timeout=150):
    """Return the exit status, output and errors. A job that hangs fails the test."""
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        process.terminate()  # mpiexec passes this on to its ranks
    return process.returncode, output, errors


def run(*command, **options):
    return finish(start(*command, **options))


def invoke(line, status=0):
    """Run a command in this process, and return click's result."""
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def printed(line):
    return json.loads(invoke(f"{line} --json").stdout)
