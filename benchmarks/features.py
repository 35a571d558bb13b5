"""Times every feature through its interfaces, at its usual size and ten times that.

    python benchmarks/features.py [--released FOLDER] [PATTERN]

FOLDER is a checkout of the last release, which takes turns with this one on the jobs that it can
do. PATTERN picks jobs by section or name. A figure is the least CPU time of seven runs, or for a
command the least time by the clock of three. feature_jobs.py lists the jobs.
"""

import argparse
import contextlib
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from feature_jobs import CALLS, COMMANDS, SECTIONS, WHOLE


def serve():
    """Read lines of a job's name and size, and answer each with the seconds that the job takes."""
    for line in sys.stdin:
        name, size = line.rsplit(maxsplit=1)
        job = next(job for jobs in SECTIONS.values() for job in jobs if job.name == name)
        clock = time.perf_counter if job in COMMANDS else time.process_time
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            work = job.prepare(int(size))
            gc.collect()
            if job in CALLS + WHOLE:
                work()  # These are so short that the processor's caches must be warm.
            started = clock()
            work()
            print(clock() - started, flush=True)


@contextlib.contextmanager
def timer(checkout):
    """Yield a function that times a job, in a process that imports planrl from `checkout`."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    # An installed package has its bytecode.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__, "--serve"], env=environment, **pipes) as child:

        def seconds(job, size):
            print(job.name, size, file=child.stdin, flush=True)
            return float(child.stdout.readline() or sys.exit(f"failed in {checkout}: {job.name}"))

        yield seconds


def cells(job, timers):
    """Return the text of a job's times at both sizes, for each checkout that can do it."""
    timers = timers if job.is_in_release else timers[:1]
    sizes = [job.size, 10 * job.size] if job.size else [0]
    rounds = range(3 if job in COMMANDS else 7)  # The first may have to compile.
    runs = [[seconds(job, size) for seconds in timers for size in sizes] for _ in rounds]
    best = iter(map(min, zip(*runs, strict=True)))
    return [
        " / ".join(written(next(best) / (size if job.is_each else 1)) for size in sizes)
        for _ in timers
    ]


def written(seconds):
    """Return a time to two or three digits, in the unit that suits it."""
    units = [("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 0)]
    name, unit = next((name, unit or 1e-9) for name, unit in units if seconds >= unit)
    return f"{seconds / unit:.{2 if unit == 1 else int(seconds < 10 * unit)}f} {name}"


def main(released, pattern):
    if hasattr(os, "sched_setaffinity"):
        # The cores of a virtual machine can differ in speed for minutes, so all runs use one.
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    checkouts = [Path(__file__).parents[1], *filter(None, [released])]
    with contextlib.ExitStack() as stack:
        timers = [stack.enter_context(timer(checkout)) for checkout in checkouts]
        for section, jobs in SECTIONS.items():
            if chosen := [job for job in jobs if re.search(pattern, f"{section}: {job.name}")]:
                print(f"\n| {section} | Size | Time / at ten times the size | Released |")
                print("|---|---|---|---|")
            for job in chosen:
                size = f"{job.size:,} {job.unit}" if job.size else ""
                now, before, *_ = *cells(job, timers), ""
                print(f"| {job.name} | {size} | {now} | {before} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--released", type=Path, metavar="FOLDER")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    serve() if options.serve else main(options.released, options.pattern)
