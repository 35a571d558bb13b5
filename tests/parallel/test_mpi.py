"""Real ranks. Each job runs under a timeout, so a hang is a failure."""

import json
import signal
import sys
import time

import pytest

from tests.parallel.helpers import CLI, MPIEXEC, ROOT, finish, needs_mpi, run, start

pytestmark = [needs_mpi, pytest.mark.slow]

JOB = [sys.executable, ROOT / "tests/parallel/mpi_jobs.py"]


def test_three_ranks_agree_with_the_simulation_and_end_every_kind_of_run():
    status, output, errors = run(*JOB, "smooth", ranks=3)
    assert (status, output) == (0, "all done\n"), errors


def test_the_command_learns_and_speaks_once(tmp_path):
    arguments = "--method", "async", "--json", "--runs", "3", "--out", tmp_path
    status, output, errors = run(*CLI, "parallel", *arguments, ranks=4)
    assert status == 0, errors
    results = json.loads(output)
    assert (results["agents"], results["transport"], results["steps"]) == (4, "mpi", 90_000)
    assert results["median_episode_length"] < 250
    assert len((tmp_path / "runs.jsonl").read_text().split("\n")) == 1 + 3
    status, _, errors = run(*CLI, "parallel", *arguments, "--resume", ranks=2)
    assert (status, "began with agents 4, not 2" in errors) == (2, True)


def test_simulated_runs_are_spread_over_the_ranks():
    arguments = *CLI, "parallel", "--transport", "simulated", "--steps", 5000, "--runs", 3, "--json"
    spread, alone = (json.loads(run(*arguments, ranks=ranks)[1]) for ranks in (2, None))
    assert spread["episode_lengths"] == alone["episode_lengths"]


@pytest.mark.parametrize("method", ["selective", "async"])
def test_an_exception_on_one_rank_ends_the_job(method, tmp_path):
    checkpoint = [tmp_path / "group.planrl"] * (method == "selective")
    status, _, errors = run(*JOB, "raises", method, *checkpoint, ranks=2)
    assert list(tmp_path.glob("*.planrl")) == checkpoint
    assert status == 1
    assert "Failed on rank 1" in errors
    assert "ZeroDivisionError: in the environment" in errors


def test_a_rank_that_leaves_early_ends_the_job():
    status, _, errors = run(*JOB, "leaves", ranks=2)
    assert status == 1
    assert "1 of the 2 MPI ranks ended before the others" in errors


@pytest.mark.parametrize("start", ["", "from mpi4py import MPI"], ids=["before MPI", "in MPI"])
@pytest.mark.parametrize(
    ("fate", "message"),
    [("1 / 0", "ZeroDivisionError"), ("sys.exit()", "ended before it had joined")],
)
def test_a_rank_that_never_reaches_the_group_ends_the_job(start, fate, message):
    script = f"""
import os, sys, planrl
{start}
if "1" in (os.environ.get("PMI_RANK"), os.environ.get("PMIX_RANK")):
    {fate}
planrl.train_group(None, 10)
"""
    status, _, errors = run(sys.executable, "-c", script, ranks=2)
    assert status != 0
    assert message in errors


@pytest.mark.skipif("openmpi" in str(MPIEXEC), reason="only MPICH shows such a rank")
def test_a_rank_that_fails_before_importing_planrl_ends_the_job_but_a_slow_one_does_not():
    script = """
import socket, sys, threading
from mpi4py import MPI
if MPI.COMM_WORLD.rank == 1:
    ours, theirs = socket.socketpair()
    threading.Timer(1.5, theirs.close).start()
    ours.recv(1)
    1 / int(sys.argv[1])
from planrl.parallel.job import current_world
current_world()
"""
    assert run(sys.executable, "-c", script, "1", ranks=2)[0] == 0
    status, _, errors = run(sys.executable, "-c", script, "0", ranks=2)
    assert status != 0
    assert "ZeroDivisionError" in errors


def test_ranks_that_find_another_gone_can_exit():
    script = """
from planrl.parallel.job import current_world
if not current_world().rank:
    current_world().barrier()
"""
    status, _, errors = run(sys.executable, "-c", script, ranks=2)
    assert (status != 0, "ended before the others" in errors) == (True, True)


def test_a_ranks_children_work_alone_but_a_wrappers_child_is_the_rank():
    ask = "from planrl.parallel.job import current_world; print(current_world().size, end='')"
    script = f"""
import os, subprocess, sys, planrl
for close_fds in (True, False):
    subprocess.run([sys.executable, "-c", {ask!r}], close_fds=close_fds, check=True)
    from mpi4py import MPI
if not os.fork():
    {ask}; sys.stdout.flush(); os._exit(0)
os.wait()
"""
    status, output, errors = run(sys.executable, "-c", script, ranks=2)
    assert (status, output, errors) == (0, "1" * 6, "")
    wrapped = "sh", "-c", '"$0" -c "$1"; true', sys.executable, ask
    assert run(*wrapped, ranks=2)[:2] == (0, "22")


def test_ranks_with_unlike_commands_are_refused():
    other = ":", "-n", 1, *CLI, "parallel", "--method", "mean"
    status, _, errors = run(*CLI, "parallel", *other, ranks=1)
    assert status == 2
    assert "rank 0 has method auto and rank 1 has mean" in errors


def test_a_bad_option_on_one_rank_ends_the_job():
    status, _, errors = run(*CLI, "parallel", ":", "-n", 1, *CLI, "parallel", "--steps", 0, ranks=1)
    assert status != 0
    assert "--steps" in errors


def test_agents_at_odds_with_the_ranks():
    status, _, errors = run(*CLI, "parallel", "--agents", 3, ranks=2)
    assert status == 2
    assert errors.count("mpiexec -n 3") == 1
    assert "Traceback" not in errors


def test_a_launcher_from_another_mpi():
    status, _, errors = run(*CLI, "parallel", OMPI_COMM_WORLD_SIZE="4")
    assert status == 2
    assert "the launcher started 4 ranks" in errors


def test_a_missing_mpi_library(tmp_path):
    missing = str(tmp_path / "libmpi.so")
    status, _, errors = run(*CLI, "parallel", "--transport", "mpi", MPI4PY_LIBMPI=missing)
    assert status == 2
    assert "pip install mpich" in errors


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGTERM"])
def test_a_job_whose_rank_was_stopped_resumes_exactly(tmp_path, fate):
    path = tmp_path / "group.planrl"
    assert run(*JOB, "checkpointed", path, fate, ranks=2)[0] != 0
    status, output, errors = run(*JOB, "checkpointed", path, "resume", ranks=2)
    assert status == 0, errors
    assert int(output) > 1000  # the step from which it went on


def test_ctrl_c_at_the_launcher_keeps_a_checkpoint(tmp_path):
    arguments = "--method", "async", "--steps", 10**11, "--out", tmp_path, "--checkpoint-every", 0.1
    process = start(*CLI, "parallel", *arguments, ranks=2)
    while process.poll() is None and not (tmp_path / "checkpoint-0.planrl").exists():
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    errors = finish(process)[2]
    assert errors.count("go on with --resume") == 1
    assert "Traceback" not in errors


def test_the_example():
    status, output, errors = run(sys.executable, "examples/mpi_group.py", ranks=2)
    assert status == 0, errors
    assert output.startswith("2 agents on mpi")
    assert float(output.split()[-1]) > 7
