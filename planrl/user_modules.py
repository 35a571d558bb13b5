"""Tells the user's own code and data from those of Python, installed packages and planrl."""

import functools
import os
import sys
import sysconfig
from pathlib import Path

_NOT_THE_USERS = tuple(
    os.path.join(os.path.realpath(folder), "")  # noqa: PTH118 (with the closing separator)
    for folder in [
        str(Path(__file__).parent),
        sysconfig.get_path("stdlib"),
        os.path.expanduser("~/.cache"),  # noqa: PTH111 (which does not mind having no home)
        *["/dev", "/etc", "/proc", "/sys", "/usr/share"],
    ]
)


@functools.lru_cache(maxsize=8192)
def is_users(file: str) -> bool:
    """Whether a file is no part of Python, an installed package, planrl or the system."""
    if "site-packages" in file or "dist-packages" in file:
        return False
    return not os.path.realpath(file).startswith(_NOT_THE_USERS)


def module_files() -> dict[str, str]:
    """Return the file of each loaded module that has one, by name."""
    modules = sys.modules.copy().items()
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules}
    return {name: file for name, file in files.items() if isinstance(file, str)}


def users_modules() -> dict[str, str]:
    """Return the source file of each of the user's own modules that is loaded, by name."""
    return {
        n: file for n, file in module_files().items() if file.endswith(".py") and is_users(file)
    }


def is_users_module(name: str | None) -> bool:
    """Whether what has this `__module__` is the user's own: from a file, a notebook or `exec`."""
    if name in (None, "__main__") or name not in sys.modules:
        return True
    file = getattr(sys.modules[name], "__file__", None)
    return isinstance(file, str) and file.endswith(".py") and is_users(file)
