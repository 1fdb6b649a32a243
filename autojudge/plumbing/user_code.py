"""Import a user's class or function by its name."""

import pkgutil
import sys
from pathlib import Path
from typing import Any


def import_named(name: str) -> Any:
    """Return the object at MODULE:NAME. The module is an installed one, or else in the working folder."""
    # The folder goes last, to hide nothing, and stays only while the module imports its neighbours.
    sys.path.append(folder := str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name.replace(".py:", ":"))
    finally:
        del sys.path[max(at for at, entry in enumerate(sys.path) if entry == folder)]
