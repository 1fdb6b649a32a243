"""Find a benchmark by its name, or load a user's own from its folder."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.files import read_text
from autojudge.plumbing.text import digest, one_line
from autojudge_benchmarks.base import Benchmark, Case
from autojudge_benchmarks.scorers.stock import own_benchmark

NAMES = (
    "who_and_when",
    "trail",
    "aegis",
    "agent_error_bench",
    "agent_reward_bench",
    "agentracer",
    "pumpkin",
    "devai",
    "sample",
)
READER = "reader.py"


def load(name_or_folder: str) -> Benchmark:
    """Return the benchmark. A bundled name wins over a folder of that name, which `./name` selects."""
    if name_or_folder in NAMES:
        bundled: Benchmark = importlib.import_module(f"autojudge_benchmarks.{name_or_folder}").BENCHMARK
        return bundled
    folder = Path(name_or_folder).expanduser()
    if not (folder / READER).is_file():
        raise InputError(
            f"{name_or_folder!r} is neither a benchmark ({', '.join(NAMES)}) nor a folder with a {READER}"
        )
    return _load_own(folder.resolve())


def _load_own(folder: Path) -> Benchmark:
    file = folder / READER
    source = read_text(file)
    version = digest([source, [read_text(helper) for helper in sorted(folder.glob("*.py"))]])[:16]
    spec = importlib.util.spec_from_file_location(f"autojudge_reader_{version}", file)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with _blaming(file):
        # Compiled from the text that was hashed: cached bytecode can be older than a quick edit.
        exec(compile(source, file, "exec"), vars(module))
    benchmark = own_benchmark(file, vars(module))

    def read(data: Path, subsets: Sequence[str] | None) -> Iterator[Case]:
        with _blaming(file):
            yield from benchmark.dataset.read(data, subsets)

    return replace(benchmark, dataset=replace(benchmark.dataset, read=read, version=version))


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    """Report what a user's code raises as bad input, with its line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise InputError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {one_line(error)}") from None
