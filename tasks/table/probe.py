"""One tiny request to each model, so that a wrong key or name shows before the spending starts."""

import re
from collections.abc import Iterable, Sequence

from autojudge.errors import RunStopped, TraceFailed
from autojudge.gateway import Gateway, Question, Session
from autojudge.prompts import prompt
from autojudge.records import Call
from autojudge.schemas.json_schema import record
from autojudge.schemas.output import Shape
from autojudge_tasks.config import RunConfig
from autojudge_tasks.job import Job

_DATE = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d{4}|\d\d-?\d\d)$")


def probes(jobs: Sequence[Job], account: str) -> list[tuple[RunConfig, str]]:
    """Each model at each server, once. The account labels the request, so that only a resume replays it."""
    found = {(job.config.base_url, model): job.config for job in jobs for model in job.plan.models}
    return [
        (config.model_copy(update={"measurement": account}), model) for (_, model), config in found.items()
    ]


async def probe(gateway: Gateway, model: str) -> list[Call]:
    settings = gateway.settings
    writes_pools = model == settings.meta_model != settings.model
    question = Question(
        stage="probe",
        model=model,
        temperature=settings.meta_temperature if writes_pools else settings.temperature,
        system=prompt("probe"),  # Some providers refuse an empty one.
        shared="",
        own=prompt("probe"),
        shape=Shape.of(record(ready={"type": "boolean"})),
    )
    with Session(gateway) as session:
        try:
            await session.ask(question)
        except TraceFailed as failure:
            raise RunStopped(f"{model} did not answer a test request: {failure}") from None
    return session.calls


def substitutions(pairs: Iterable[tuple[str, str | None]]) -> list[str]:
    """A warning for each (asked, served) pair of names that are not of one model."""
    return [
        f"Warning: {asked} was asked for, but the provider served {served}."
        for asked, served in dict.fromkeys(pairs)
        if served and not same_model(asked, served)
    ]


def same_model(asked: str, served: str) -> bool:
    """But for a vendor, a provider, a routing variant, or a date that only one of them has."""
    theirs = _bare(served)
    return any(
        ours == theirs or ours == _DATE.sub("", theirs) or _DATE.sub("", ours) == theirs
        for ours in (_bare(asked), _bare(asked).partition(":")[2])
    )


def _bare(name: str) -> str:
    _, slash, model = name.lower().rpartition("/")
    return model.partition(":")[0] if slash else model
