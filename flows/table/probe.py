"""A table first sends each model one tiny request, so that a wrong key or name shows before it spends."""

import re
from collections.abc import Iterable, Sequence

from autojudge import checkup
from autojudge.gateway.gateway import open_gateway
from autojudge.plumbing.interrupts import with_graceful_stop
from autojudge.records import Call
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.run.watcher import Watcher

_DATE = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d{4}|\d\d-?\d\d)$")


def models_to_try(specs: Sequence[RunSpec]) -> list[tuple[RunSpec, str]]:
    """Return each model at each server once, of the runs that have something left to ask."""

    def is_finished(spec: RunSpec) -> bool:
        return spec.prompts_lost or (spec.folder.exists and spec.folder.manifest().summary.all_ok)

    unfinished = [spec for spec in specs if not is_finished(spec)]
    found = {(spec.config.base_url, model): spec for spec in unfinished for model in spec.plan.models}
    return [(spec, model) for (_, model), spec in found.items()]


async def try_model(spec: RunSpec, model: str, account: str, watcher: Watcher) -> list[Call]:
    """Send the request, and return its calls. Raise RunStopped if the model does not answer."""
    # The account labels the request, so that only a resume of this table replays it.
    config = spec.config.model_copy(update={"measurement": account})
    with Store(config.store_location) as store:
        async with open_gateway(config, store, Payer(account, account)) as gateway:
            calls = await with_graceful_stop(
                checkup.try_model(gateway, model, spec.plan.prompts), gateway.stop, watcher.warn
            )
            if gateway.stopped:
                raise gateway.stopped
            return calls


def substitutions(pairs: Iterable[tuple[str, str | None]]) -> list[str]:
    """Return a warning for each (asked, served) pair of names that are not of one model."""
    return [
        f"Warning: {asked} was asked for, but the provider served {served}."
        for asked, served in dict.fromkeys(pairs)
        if served and not same_model(asked, served)
    ]


def same_model(asked: str, served: str) -> bool:
    """Return whether two names differ only in a vendor, a routing variant, or a date that one lacks."""
    theirs = _bare(served)
    return any(
        ours == theirs or ours == _DATE.sub("", theirs) or _DATE.sub("", ours) == theirs
        for ours in (_bare(asked), _bare(asked).partition(":")[2])
    )


def _bare(name: str) -> str:
    """Return a model's name without its vendor and routing variant."""
    _, slash, model = name.lower().rpartition("/")
    return model.partition(":")[0] if slash else model
