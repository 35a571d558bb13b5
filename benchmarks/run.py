"""Runs every speed benchmark, each in a process of its own.

    python benchmarks/run.py [--released FOLDER] [PROBLEMS]

FOLDER is a checkout of the last release, to time beside this one. PROBLEMS is a folder of
planning-competition problems and their expected.csv; without it, some are generated.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="?")
    parser.add_argument("--released", metavar="FOLDER")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    for name, arguments in {
        "features": ["--released", options.released] if options.released else [],
        "learners": [],
        "planq": [],
        "merging": [],
        "real_groups": [],
        "planning": [options.problems] if options.problems else [],
    }.items():
        print(f"\n== {name} ==", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([sys.executable, script, *arguments], check=True)
