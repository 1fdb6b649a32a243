from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from autojudge.errors import InputError
from autojudge_tasks.config import RunConfig
from autojudge_ui import options as shared
from autojudge_ui.terminal import say, show_json


@shared.with_options(["data", "subset"])
def score(
    target: Annotated[str, typer.Argument(metavar="RUN_DIR|BENCHMARK")],
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help='JSON Lines of {"trace_id", "verdict"}, for a benchmark.'),
    ] = None,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Compute metrics only, without a model."""
    from autojudge_benchmarks import registry
    from autojudge_benchmarks.base import Judged
    from autojudge_benchmarks.reading.predictions import read_predictions
    from autojudge_benchmarks.stats import scoring
    from autojudge_tasks.data.source import locate
    from autojudge_tasks.runs.folder import RunFolder
    from autojudge_tasks.runs.scores import as_rows, score_run
    from autojudge_ui.summaries import show_defects, show_figures

    folder = RunFolder(Path(target))
    if folder.exists or not (predictions or target in registry.NAMES):
        if predictions or options["data"] or options["subset"]:
            raise InputError("a run's folder is scored as it is, without --predictions, --data or --subset")
        scorer, figures = folder.scorer(), score_run(folder)
        notes = folder.manifest().notices
        if not folder.manifest().summary.complete:
            notes.append("This run is incomplete: rows without a verdict count as wrong.")
    else:
        benchmark, config = registry.load(target), RunConfig.resolve(options)
        dataset, scorer, released = benchmark.dataset, benchmark.scorer, benchmark.dataset.released
        if not predictions and not released:
            raise InputError(f"to score {target}, give --predictions FILE; or give the folder of a run")
        defects: Counter[str] = Counter()
        data = locate(benchmark, config.data, config.subset)
        read = dataset.labelled_cases(data, config.subset or None)
        cases = (defects.update(set(case.defects)) or case for case in read)
        if predictions:
            rows, notes = read_predictions(benchmark, cases, predictions)
        else:
            said, notes = released(data) if released else {}, [dataset.released_notice]
            labelled = ((case.subset, case.trace_id, case.label) for case in cases if case.label)
            rows = [Judged(*row, said.get(row[:2])) for row in labelled]
        figures = as_rows(benchmark.name, scoring.score(scorer, rows))
        show_defects(defects)

    if as_json:
        show_json(figures)
    else:
        show_figures(figures, scorer.headline)
    for note in notes:
        say(note)
