from typing import TYPE_CHECKING, Any

from autojudge_ui import options as shared
from autojudge_ui.terminal import show, show_json

if TYPE_CHECKING:
    from autojudge_benchmarks.base import Benchmark


def benchmarks(as_json: shared.AsJson = False) -> None:
    """List the benchmarks, and how to get each one's data."""
    from autojudge_benchmarks import registry

    every = [registry.load(name) for name in registry.NAMES]
    if as_json:
        show_json([_described(benchmark) for benchmark in every])
        return
    for benchmark in every:
        dataset = benchmark.dataset
        show(f"{benchmark.name}: {benchmark.title}")
        show(f"  subsets  {', '.join(dataset.subsets)}")
        show(f"  metrics  {', '.join(benchmark.scorer.headline)}")
        fetched = "Downloaded when first needed. Or: " if dataset.revision else ""
        show(f"  data     {fetched}{dataset.how_to_get} {benchmark.notice}".rstrip())
        show(f"  card     {benchmark.folder / 'README.md'}\n")


def _described(benchmark: "Benchmark") -> dict[str, Any]:
    return {
        "name": benchmark.name,
        "title": benchmark.title,
        "subsets": benchmark.dataset.subsets,
        "headline": benchmark.scorer.headline,
        "how_to_get": benchmark.dataset.how_to_get,
        "revision": benchmark.dataset.revision,
        "notice": benchmark.notice,
        "needs_data": not (benchmark.dataset.folder or benchmark.dataset.plan_download),
    }
