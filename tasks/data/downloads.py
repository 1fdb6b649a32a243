"""This module finds a benchmark's data on this disk, and downloads no more of it than is needed."""

import sys
from collections.abc import Collection
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.files import reading
from autojudge_benchmarks.base import Benchmark

LARGE_BYTES = 10**9


class TooLarge(InputError):
    """A command that judges nothing, such as an estimate, would start a large download."""


def locate(
    benchmark: Benchmark,
    data: Path | None,
    subsets: list[str],
    trace_ids: Collection[str] | None = None,
    *,
    large_downloads: bool = True,
) -> Path:
    """Return the path of the benchmark's data. A download says its size first, on standard error.

    Where each trace is a file of its own, `trace_ids` names those to download.
    """
    dataset = benchmark.dataset
    check_subsets(benchmark, subsets)
    if data:
        with reading(data):
            data.stat()
        return data
    if dataset.folder:
        return dataset.folder
    if not dataset.plan_download:
        raise InputError(f"{benchmark.name} needs --data. {dataset.how_to_get}".strip())
    download = dataset.plan_download(subsets or None, trace_ids)
    size = download.size()
    if size > LARGE_BYTES and not large_downloads:
        raise TooLarge(
            f"{benchmark.name} needs a download of {size_in_words(size)}, which an estimate does not start; "
            "price a sample with --limit 10, or give --data"
        )
    if size:
        sys.stderr.write(f"Downloading {size_in_words(size)} of {download.repository} from Hugging Face.\n")
    return download.run()


def locate_labels(benchmark: Benchmark, data: Path | None, subsets: list[str]) -> Path:
    """Return a path that holds the benchmark's labels, without the traces if those are separate files."""
    if benchmark.dataset.list_cases:
        return locate(benchmark, data, subsets or list(benchmark.dataset.subsets), trace_ids=())
    return locate(benchmark, data, subsets)


def check_subsets(benchmark: Benchmark, subsets: list[str]) -> None:
    """Raise InputError for a subset that the benchmark does not have."""
    known = benchmark.dataset.subsets
    if unknown := [subset for subset in subsets if subset not in known]:
        raise InputError(f"{benchmark.name} has no subset {unknown[0]!r}; it has {', '.join(known)}")


def size_in_words(size: int) -> str:
    """Return a number of bytes in kB, MB or GB."""
    unit, name = next((u for u in ((10**9, "GB"), (10**6, "MB")) if size >= u[0]), (10**3, "kB"))
    return f"{size / unit:.1f} {name}"
