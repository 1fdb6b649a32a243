from autojudge_ui import options as shared
from autojudge_ui.terminal import show, show_json


def benchmarks(as_json: shared.AsJson = False) -> None:
    """List the benchmarks, and how to get each one's data."""
    from autojudge_benchmarks import registry

    every = [registry.load(name) for name in registry.NAMES]
    if as_json:
        fields = ("name", "title", "subsets", "headline", "how_to_get", "revision", "notice")
        show_json([{f: getattr(b, f) for f in fields} | {"needs_data": not b.fetch} for b in every])
        return
    for benchmark in every:
        show(f"{benchmark.name}: {benchmark.title}")
        show(f"  subsets  {', '.join(benchmark.subsets)}")
        show(f"  metrics  {', '.join(benchmark.headline)}")
        fetched = "Downloaded when first needed. Or: " if benchmark.revision else ""
        show(f"  data     {fetched}{benchmark.how_to_get} {benchmark.notice}".rstrip())
        show(f"  card     {benchmark.folder / 'README.md'}\n")
