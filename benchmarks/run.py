"""Runs every speed benchmark, each in a process of its own.

    python benchmarks/run.py [FOLDER]

FOLDER holds planning-competition problems and their expected.csv; without it, some are generated.
"""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    plain = [[name] for name in ("learners", "planq", "merging", "real_groups")]
    for name, *arguments in [*plain, ["planning", *sys.argv[1:]]]:
        print(f"\n== {name} ==", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([sys.executable, script, *arguments], check=True)
