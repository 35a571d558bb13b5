import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import planrl
from planrl.jit import kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import uniform

CALLER = """
from planrl.callee import number
from planrl.jit import kernel

@kernel
def answer():
    return number() + 1
"""
CALLEE = "from planrl.jit import kernel\n\n@kernel\ndef number():\n    return {}\n"
ASK = "from planrl.caller import answer; print(answer(), sum(answer.stats.cache_hits.values()))"


@pytest.mark.skipif("NUMBA_DISABLE_JIT" in os.environ, reason="nothing is cached")
def test_an_edit_to_a_callee_in_another_file_takes_effect(tmp_path):
    package = tmp_path / "planrl"
    shutil.copytree(
        Path(planrl.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "caller.py").write_text(CALLER)
    answers = []
    for number in (1, 1, 40):
        (package / "callee.py").write_text(CALLEE.format(number))
        answers.append(
            subprocess.check_output([sys.executable, "-B", "-c", ASK], cwd=tmp_path, text=True)
        )
    assert answers == ["2 0\n", "2 1\n", "41 0\n"]


@pytest.mark.skipif("NUMBA_DISABLE_JIT" in os.environ, reason="nothing is cached")
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:],
    ],
    ids=["empty", "half", "one bit"],
)
def test_a_damaged_file_costs_one_compilation(tmp_path, monkeypatch, pattern, damage):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def answer_and_hits():
        compiled = kernel(doubled)
        return compiled(21), sum(compiled.stats.cache_hits.values())

    assert answer_and_hits() == (42, 0)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert [answer_and_hits(), answer_and_hits()] == [(42, 0), (42, 1)]


@pytest.mark.skipif("NUMBA_DISABLE_JIT" in os.environ, reason="nothing is cached")
@pytest.mark.parametrize("may_write_elsewhere", [True, False])
def test_a_folder_that_has_become_read_only_is_still_read(
    tmp_path, monkeypatch, may_write_elsewhere
):
    """Permissions do not bind root, so the two calls that would meet them refuse instead."""
    source = tmp_path / "install" / "doubling.py"
    source.parent.mkdir()
    source.write_text("def doubled(number):\n    return 2 * number\n")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.syspath_prepend(source.parent)
    function = importlib.import_module("doubling").doubled
    assert kernel(function)(21) == 42

    locked = source.parent if may_write_elsewhere else tmp_path
    access, make_folders = os.access, os.makedirs

    def refuse(path, *arguments, **options):
        if Path(path).is_relative_to(locked):
            raise PermissionError
        make_folders(path, *arguments, **options)

    def allows(path, mode):
        return access(path, mode) and not (mode == os.W_OK and Path(path).is_relative_to(locked))

    monkeypatch.setattr(os, "makedirs", refuse)
    monkeypatch.setattr(os, "access", allows)
    compiled = kernel(function)
    assert (compiled(21), sum(compiled.stats.cache_hits.values())) == (42, 1)
    assert compiled(0.5) == 1
    del sys.modules["doubling"]


def doubled(number):
    return 2 * number


def test_keys_and_random_numbers_are_splitmix64():
    # The first outputs of the reference generator for seed 1234567.
    outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [extend_key(1234567, n) % 2**64 for n in range(3)] == outputs
    rng = np.array([1234567], np.uint64)
    assert [uniform(rng) for _ in outputs] == [(output >> 11) / 2**53 for output in outputs]
