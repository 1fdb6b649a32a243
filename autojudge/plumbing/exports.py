"""A package's public names, imported on first use."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any


def export_lazily(package: str, names_by_module: Mapping[str, Sequence[str]]) -> None:
    """Have `package` offer these names, and import each one's module only when the name is used.

    A module's name may be relative to the package. An exported name hides a subpackage of the same name
    as an attribute, but `from package.name import ...` still reaches the subpackage.
    """
    homes = {name: module for module, names in names_by_module.items() for name in names}

    class Package(ModuleType):
        def __getattr__(self, name: str) -> Any:
            if name not in homes:
                raise AttributeError(f"module {package!r} has no attribute {name!r}")
            return getattr(importlib.import_module(homes[name], package), name)

        def __setattr__(self, name: str, value: Any) -> None:
            # Python binds each subpackage to its parent on import.
            if not (name in homes and isinstance(value, ModuleType)):
                super().__setattr__(name, value)

        def __dir__(self) -> list[str]:
            return sorted({*super().__dir__(), *homes})

        def __reduce__(self) -> tuple[Any, ...]:
            # Prefect and Dask pickle a script's functions with the modules that they use.
            return importlib.import_module, (package,)

    sys.modules[package].__class__ = Package
