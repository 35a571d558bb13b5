import sys

import pytest


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """Work in an empty folder. An edit may come too soon for Python's bytecode cache to see it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
