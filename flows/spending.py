"""Adding up what the ledger says was paid."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from autojudge.errors import InputError
from autojudge.plumbing.files import read_json
from autojudge.store import Store
from autojudge.store.ledger import LedgerEntry
from autojudge_tasks.run.config import RunConfig

Grouping = Literal["model", "run", "day"]
UNANSWERED = "(unanswered)"  # The ledger learns a request's model with its answer.


@dataclass
class Spent:
    """Adds up the requests of one model, run or day. A cost is None if any of its calls has no price."""

    name: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    priced_usd: float = 0  # of the calls whose price is known
    unpriced_calls: int = 0
    unconfirmed_calls: int = 0
    unconfirmed_usd: float = 0
    waiting_calls: int = 0  # in batches that are not collected yet
    reserved_usd: float = 0

    @property
    def cost_usd(self) -> float | None:
        return None if self.unpriced_calls else self.priced_usd

    def add(self, entry: LedgerEntry) -> None:
        """Count one request."""
        if entry.in_batch:
            self.waiting_calls += 1
            self.reserved_usd += entry.usd or 0
        elif not (call := entry.call):
            self.unconfirmed_calls += 1
            self.unconfirmed_usd += entry.usd or 0
        elif call.cost_usd != 0 or call.input_tokens or not call.fault:  # A free refusal is no call.
            self.calls += 1
            self.input_tokens += call.input_tokens
            self.output_tokens += call.output_tokens
            self.priced_usd += call.cost_usd or 0
            self.unpriced_calls += call.cost_usd is None


def spending(config: RunConfig, by: Grouping, since: datetime | None) -> tuple[list[Spent], Spent]:
    """Return what was paid for each model, run or day (in UTC), and in all."""
    location = config.store_location
    if not config.store and not Path(location).exists():
        return [], Spent("total")
    if (
        location.endswith((".sqlite", ".db"))
        and "://" not in location
        and not Path(location).expanduser().exists()
    ):
        raise InputError(f"{location}: there is no such ledger")
    names = _run_names(config.results) if by == "run" else {}
    groups: dict[str, Spent] = {}
    in_all = Spent("total")
    with Store(location) as store:
        for entry in store.ledger.entries(since.timestamp() if since else 0):
            name = {
                "model": entry.call.model if entry.call else UNANSWERED,
                "run": names.get(entry.run) or _unnamed(entry.run),
                "day": f"{datetime.fromtimestamp(entry.time, UTC):%Y-%m-%d}",
            }[by]
            if not entry.in_batch:
                groups.setdefault(name, Spent(name)).add(entry)
            in_all.add(entry)
    return sorted(groups.values(), key=lambda spent: spent.name), in_all


def _run_names(results: Path) -> dict[str, str]:
    """Return the folder of each run, table and sweep by its id."""
    names = {}
    for manifest in results.rglob("manifest.json"):
        with suppress(InputError, KeyError, TypeError):
            names[read_json(manifest)["id"]] = manifest.parent.relative_to(results).as_posix()
    return names


def _unnamed(run: str) -> str:
    """Return a name for calls that no folder claims, such as those of `check` or of a deleted run."""
    kind, dash, _ = run.partition("-")
    return f"({kind})" if dash else f"(no folder: {run[:8]})"
