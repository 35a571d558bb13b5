"""Tries docs/cluster.md on Open MPI, on Slurm, and between two hosts with a slow link.

    apt-get install openmpi-bin libpmix-dev slurmctld slurmd slurm-client
    apt-get install iproute2 vde-switch vde-wirefilter
    python -m venv site && site/bin/pip install . pytest pytest-timeout hypothesis
    sudo site/bin/python benchmarks/cluster.py [openmpi] [slurm] [network]

It needs Linux, root, and an environment without the mpich wheel. It takes about ten minutes, most
of them spent waiting for Slurm's time limits. The first check that fails ends it.
"""

import contextlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path

from cluster_hosts import start_slurm, two_hosts, wait_for

ROOT = Path(__file__).parents[1]
PLANRL = Path(sys.executable).with_name("planrl")

# A simulator that sleeps. Each step leaves a byte in a file, so that repeated work would show.
SLOW_TASK = """
import time, gymnasium

class Slow(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("FrozenLake-v1"))

    def step(self, action):
        time.sleep(0.01)
        with open("steps.log", "a") as log:
            log.write(".")
        return super().step(action)
"""
SLOW_STEPS = 9000

FAULTY_RANK = """
import os, gymnasium, planrl

def make_agent(rank):
    return planrl.QLearning(gymnasium.make("Taxi-v4"), seed=0, rank=rank)

if planrl.train_group(make_agent, 100).rank:
    {}
planrl.train_group(make_agent, 100)
"""

PING_PONG = """
import time, numpy
from mpi4py.MPI import COMM_WORLD as world

def one_way(size):
    data, times = numpy.zeros(size, numpy.uint8), []
    for _ in range(15):
        began = time.perf_counter()
        for sender in (0, 1):
            world.Send(data, 1 - sender) if world.rank == sender else world.Recv(data, sender)
        times.append(time.perf_counter() - began)
    return numpy.median(times) / 2

latency, longer = one_way(8), one_way(60_000)
if world.rank == 0:
    print(latency, 60_000 / max(longer - latency, 1e-6))
"""


def check(what, holds):
    print(f"  {'ok' if holds else 'FAILED'}: {what}", flush=True)
    if not holds:
        sys.exit(1)


def openmpi(stack, folder):
    """Run the tests of real ranks, which cover the page's table of faults."""
    host, _ = two_hosts(stack, folder)
    settings = {"MPIEXEC": "mpiexec.openmpi", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    tests = sys.executable, "-m", "pytest", "-q", "tests/parallel/test_mpi.py"
    print(" ", host.run(*tests, cwd=ROOT, env=os.environ | settings).splitlines()[-1])


class Job:
    """The page's batch script, with two ranks of the slow task and a limit of one minute."""

    def __init__(self, host, folder, requeues):
        self.host, self.folder = host, folder
        folder.mkdir()
        (folder / "slow.py").write_text(SLOW_TASK)
        script = re.search(r"```sh\n(#!.*?)```", (ROOT / "docs/cluster.md").read_text(), re.S)[1]
        task = f"{PLANRL} train slow.py:Slow --steps {SLOW_STEPS} --episodes 1 --max-steps 1 --json"
        for old, new in {
            r"--ntasks=\d+ --time=\S+": "--ntasks=2 --time=1",
            r"module load .*\n": "",
            r"--signal=B:USR1@\d+": "--signal=B:USR1@10" * requeues,
            r"planrl parallel .* (?=--out)": f"{task} ",
        }.items():
            script, count = re.subn(old, new, script)
            assert count == 1, old
        (folder / "job.sh").write_text(script)

    def run(self):
        """Submit it, and return Slurm's account of it once it has left the queue."""
        number = self.host.run("sbatch", "--parsable", "-o", "job.log", "job.sh", cwd=self.folder)
        wait_for(lambda: not self.host.run("squeue", "-h"), "the job", seconds=900)
        return dict(
            re.findall(r"(\w+)=(\S*)", self.host.run("scontrol", "show", "job", number.strip()))
        )

    def check_finished(self, account):
        check("the job completes", account["JobState"] == "COMPLETED")
        results = json.loads((self.folder / "runs/high/results.json").read_text())["results"]
        check("it had two MPI ranks", (results["agents"], results["transport"]) == (2, "mpi"))
        taken = (self.folder / "steps.log").stat().st_size
        check(f"no step was lost or repeated: {taken:,}, with scoring", taken == 2 * SLOW_STEPS + 1)


def slurm(stack, folder):
    host, _ = two_hosts(stack, folder)
    start_slurm(stack, host, folder)
    lone = f"{PLANRL} parallel --steps 1000 --json".split()
    results = json.loads(host.run("srun", "-n2", "--mpi=pmix", *lone))
    check("srun --mpi=pmix starts one group", results["transport"] == "mpi")
    alone = host.run("srun", "-n2", "--mpi=none", *lone).count('"simulated"')
    check("without it each task works alone", alone == 2)
    output = host.run("sh", "-c", '"$@" 2>&1; true', "-", "srun", "-n2", "--mpi=pmi2", *lone)
    check("with a plugin that Open MPI lacks, nothing learns", '"agents"' not in output)
    for fate in ("os.kill(os.getpid(), 9)", "1 / 0"):
        srun = "srun", "-n2", "--mpi=pmix", "--kill-on-bad-exit"
        script = FAULTY_RANK.format(fate)
        status = host.run("sh", "-c", '"$@"; echo $?', "-", *srun, sys.executable, "-c", script)
        check(f"{fate} on one rank ends the job", int(status) != 0)

    job = Job(host, folder / "limited", requeues=False)
    account = job.run()
    check("--requeue alone does not requeue at the limit", account["JobState"] == "TIMEOUT")
    job.check_finished(job.run())

    job = Job(host, folder / "requeued", requeues=True)
    account = job.run()
    check(f"the script requeued itself {account['Restarts']} times", account["Restarts"] != "0")
    job.check_finished(account)


def network(stack, folder):
    """Set real runs beside what `--network` predicts from the measured step and link."""
    task = f"{PLANRL} parallel --domain grid-high --steps 2000000 --runs 3 --processes 1 --json"
    for delay_ms in (0, 1, 5):
        with contextlib.ExitStack() as link:
            host, mpiexec = two_hosts(link, folder, delay_ms)
            latency, bandwidth = host.run(*mpiexec, sys.executable, "-c", PING_PONG).split()
            print(f"  {float(latency) * 1e3:.2f} ms one way, {float(bandwidth) / 1e6:.0f} MB/s")
            for method in ("selective", "async"):
                line = f"{task} --method {method} --period 50000 --message-size 1000".split()
                real = json.loads(host.run(*mpiexec, *line))
                step = real["learn_seconds"] * (1 - real["communication_share"]) / real["steps"]
                model = f"{step},{latency},{bandwidth}"
                predicted = json.loads(host.run(*line, "--agents", 2, "--network", model))
                print(f"    {method:10} real {_times(real)}, predicted {_times(predicted)}")
                if method == "selective":
                    check("both learn the same", real["scores"] == predicted["scores"])


def _times(results):
    return f"{results['learn_seconds']:.3f} s ({results['communication_share']:.0%} not learning)"


def main(*names):
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    trials = {trial.__name__: trial for trial in (openmpi, slurm, network)}
    for name in names or trials:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            trials[name](stack, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
