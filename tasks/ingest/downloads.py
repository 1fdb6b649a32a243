"""Find a benchmark's data on this disk, and download no more of it than is needed."""

from collections.abc import Collection
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.files import reading
from autojudge_benchmarks.base import Benchmark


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
    smaller = "price a sample with --limit 10, or give --data"
    download.announce(download.size(), allow_large=large_downloads, advice=smaller)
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
