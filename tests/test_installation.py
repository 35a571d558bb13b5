"""First runs, where the kernel cache is empty or cannot be written."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import planrl

PLANRL = [sys.executable, "-c", "from planrl.commands import main; main()"]
LEARN = ["parallel", "--steps", "30000", "--json"]


@pytest.mark.parametrize("has_home", [True, False])
@pytest.mark.slow
def test_a_read_only_installation_works(tmp_path, has_home):
    package, home = tmp_path / "planrl", tmp_path / "home"
    source = Path(planrl.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where the folder should be stops even a superuser, whom permissions would not.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home.mkdir() if has_home else home.touch()
    environment = {**os.environ, "HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [*PLANRL, *LEARN, "--agents", "1"]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, timeout=200)
    assert json.loads(output)["mean_episode_length"] < 200
    assert any(tmp_path.rglob("*.nbi")) == has_home


@pytest.mark.slow
def test_sixteen_ranks_start_with_a_cold_cache(tmp_path):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    job = subprocess.run(
        [mpiexec, "-n", "16", *PLANRL, *LEARN, "--method", "visit-count", "--period", "1000"],
        env=environment,
        capture_output=True,
        text=True,
        timeout=250,
    )
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("Compiling") == 1
    results = json.loads(job.stdout)
    assert results["agents"] == 16
    assert results["mean_episode_length"] < 200
