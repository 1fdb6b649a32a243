"""Labels correct a run's rates only if they are a random sample of the traces that it holds now."""

import json
import math
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from autojudge_tasks.run.dataset import population_hash
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.run.wording import counted

# How often a random sample leaves so long a stretch unlabelled at its start, at its end, or between.
RARE = 0.002


class Sample(NamedTuple):
    """The ids of the traces whose labels correct the rates, and what a reader must know of the others."""

    trace_ids: Collection[str]
    from_queue: bool = False
    note: str | None = None


def correcting_labels(folder: RunFolder) -> Sample:
    """Return the labels from the random queue, or all if it gave none, unless they are no fair sample."""
    if not any(part["label"].count() for part in folder.parts("labels", "label")):
        return Sample(())
    names = (
        "subset",
        "trace_id",
        "content_hash",
        "label",
        "random_queue",
        "drawn_from",
        "metadata",
        "fitted",
    )
    cases = folder.read("labels", *names)
    now, cases = population_hash(cases), cases.filter(~pl.col("fitted"))
    drawn, note = cases.filter("random_queue"), None
    if from_queue := len(drawn) > 0:
        # The queue goes by content hash, and takes up new traces at their place. So all is a random
        # sample up to the last label that was drawn from today's traces.
        reached = drawn.filter(drawn_from=now)["content_hash"].max() or ""
        fair = drawn.filter(pl.col("drawn_from").is_null() | (pl.col("content_hash") <= reached))
        if len(drawn) < len(cases) and (early := len(drawn) - len(fair)):
            drawn = fair
            note = (
                f"The run's traces have changed since {counted(early, 'label')} came from the random queue. "
                "Those correct no rate until the queue has reached them again."
            )
    labelled = set((drawn if from_queue else cases.drop_nulls("label"))["trace_id"])
    if not (from_queue and drawn["drawn_from"].count()) and (stretch := _unlabelled_stretch(cases, labelled)):
        note = (
            f"No rate is corrected, since the labels are no random sample: {len(stretch):,} traces in a row "
            f"have none, from {stretch[0]!r} on. If the run has grown, label its new traces at random too."
        )
        return Sample((), note=note)
    return Sample(labelled, from_queue, note)


def _unlabelled_stretch(cases: pl.DataFrame, labelled: Collection[str]) -> list[str]:
    """Return the ids of a stretch without labels that is too long for chance, in the source or in time."""
    orders = [cases["trace_id"].to_list()]
    if all(times := [json.loads(text or "{}").get("start_time") for text in cases["metadata"]]):
        orders.append([trace_id for _, trace_id in sorted(zip(map(str, times), orders[0], strict=True))])
    total, size = len(cases), len(labelled)
    for ids in orders if labelled else ():
        places = [place for place, trace_id in enumerate(ids) if trace_id in labelled]
        for before, after in pairwise([-1, *places, total]):
            gap, tries = after - before - 1, 1 if before < 0 or after == total else size
            if tries * math.exp(_log_choices(total - gap, size) - _log_choices(total, size)) < RARE:
                return ids[before + 1 : after]
    return []


def _log_choices(total: int, size: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(total - size + 1)
