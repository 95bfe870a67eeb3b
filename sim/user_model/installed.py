"""Tells what installed packages and the system hold and do from what a user's model does."""

import os
import re
import sys
from pathlib import Path

_INSTALLED = (
    *("/dev/", "/etc/", "/proc/", "/sys/"),
    *(
        os.path.join(prefix, folder, "")  # noqa: PTH118
        for prefix in ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)
        for folder in ("bin", "include", "lib", "lib64", "share")
    ),
    *(f"{package.parent}/" for package in Path(__file__).parents[2].glob("*/__init__.py")),  # rungway's own
)
_LIBRARY_FOLDERS = re.compile(r"/(site-packages|dist-packages|__pycache__|\.cache/matplotlib|\.config/matplotlib)(/|$)")


def is_installed(place: str) -> bool:
    return place.startswith(_INSTALLED) or bool(_LIBRARY_FOLDERS.search(place))


def is_library_import() -> bool:
    """Whether an installed package is being imported: what it reads or draws then is its own affair."""
    frame = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return bool(frame and frame.f_globals.get("__name__") != "__main__" and is_installed(frame.f_code.co_filename))
