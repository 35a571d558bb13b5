import signal
import sys

import pytest
from hypothesis import settings

# Compiling makes a first example slow, and a failure must repeat on the next run.
settings.register_profile("planrl", deadline=None, derandomize=True, database=None)
settings.load_profile("planrl")


def pytest_configure(config):
    """`nohup` and a shell's `&` start with these signals ignored, and children would inherit that.

    A handler is not inherited, and planrl takes over only a signal that has its default action.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in {"SIGHUP", "SIGTERM"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that need the same kernels in one process, so that only it compiles them."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_kernels_of(item.nodeid)))


def _kernels_of(test):
    if any(word in test for word in ("spatial", "map_examples")):
        return "spatial"
    if any(f"/{package}/" in test for package in ("planq", "symbolic", "hsmq")):
        return "planq"
    return test.split("/")[1].partition("::")[0]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """Work in an empty folder. An edit may come too soon for Python's bytecode cache to see it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
