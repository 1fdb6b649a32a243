"""pyproject.toml declares the packages that the source imports, and no others."""

import ast
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
PACKAGES = CONFIG["tool"]["setuptools"]["package-dir"]
# Other packages need these for what we ask of them.
INDIRECT = {"psycopg", "cryptography", "python-multipart"}
# The standard library has these in later versions of Python.
BACKPORTS = {"compression"}


def imported():
    """The dotted name of everything that the source imports from other packages."""
    files = (file for folder in PACKAGES.values() for file in (ROOT / folder).rglob("*.py"))
    names = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {
        name for name in names if name.split(".")[0] not in {*sys.stdlib_module_names, *BACKPORTS, *PACKAGES}
    }


def providers():
    """The distribution of each installed module. Several can share a first name, as OpenTelemetry's do."""
    found = {}
    for distribution in distributions():
        name = canonicalize_name(distribution.name)
        for line in (distribution.read_text("RECORD") or "").splitlines():
            module, _, rest = line.partition(".")
            if rest.startswith("py,"):
                found[module.removesuffix("/__init__").replace("/", ".")] = name
    return found


def test_what_is_imported_is_what_is_declared():
    project, installed = CONFIG["project"], providers()
    extras = {
        canonicalize_name(Requirement(r).name) for e in project["optional-dependencies"].values() for r in e
    }
    required = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}

    def provider(name):
        return installed.get(name) or (provider(name.rpartition(".")[0]) if "." in name else name)

    used = set(map(provider, imported()))
    assert used - required - extras == set()
    assert (required | extras) - used - INDIRECT == set()
