"""Carry out a search: find candidates, choose one, test it, and write the files."""

import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from autojudge.errors import AutoJudgeError, BudgetReached, InputError
from autojudge.gateway.gateway import Gateway, open_gateway
from autojudge.plumbing.files import disk_errors, write_text
from autojudge.plumbing.interrupts import with_graceful_stop
from autojudge.records import Call, WaitingBatch, total
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge.store.senders import settle_spilled
from autojudge_flows.optimize.budget import cost_of_test, keep_back
from autojudge_flows.optimize.evaluator import Evaluator
from autojudge_flows.optimize.evolution import Population, evolve, rewrite
from autojudge_flows.optimize.folder import SearchManifest
from autojudge_flows.optimize.held_out import compare_on_test
from autojudge_flows.optimize.plan import Search, split_hash
from autojudge_flows.optimize.report import write_report
from autojudge_tasks.run.fitted import fitted_comment
from autojudge_tasks.run.folder import COLUMNS
from autojudge_tasks.run.manifests import VERSION, Summary, has_manifest, locked, timestamp, write_manifest
from autojudge_tasks.run.outcomes import RunOutcomes
from autojudge_tasks.run.parquet import read_table, writing
from autojudge_tasks.run.watcher import Watcher
from autojudge_tasks.run.wording import counted, dollars


async def run_search(search: Search, watcher: Watcher, out: Path | None) -> SearchManifest:
    """Carry out a search, or what is left of it, and write the guidelines to `out` if they are a gain.

    A search that had already ended leaves an existing `out` alone, since the user may have edited it.
    A stop is not raised: it is in the manifest's summary.
    """
    folder = search.folder
    with disk_errors(), locked(folder):
        manifest = SearchManifest.read(folder) if has_manifest(folder) else _begin(search)
        had_ended = manifest.test and not manifest.summary.stopped
        if not had_ended:
            with Store(search.config.store_location) as store:
                settle_spilled(store, folder / ".spill")  # where format 2 had it
                await _Pass(search, manifest, store, watcher).run()
        if out and manifest.guidelines and not (had_ended and out.exists()):
            if out.is_file():
                copy = folder / f"replaced-{out.name}"
                copy.write_bytes(out.read_bytes())
                watcher.warn(f"What {out} held before is kept in {copy}.")
            write_text(out, guidelines_file(search, manifest))
        write_report(folder)
        return manifest


def _begin(search: Search) -> SearchManifest:
    """Write a new search's prompts and manifest, and return the manifest."""
    spec = search.spec
    manifest = SearchManifest(
        id=uuid.uuid4().hex,
        name=search.folder.name,
        created=timestamp(),
        version=VERSION,
        benchmark=spec.source.name,
        settings=spec.settings,
        fingerprint=search.fingerprint,
        test_hash=split_hash(search.splits.test),
        data_folder=os.path.relpath(spec.dataset.folder.resolve(), search.folder.resolve()),
        splits={name: [e.key[1] for e in part] for name, part in search.splits._asdict().items()},
    )
    search.prompts.save(search.folder / "prompts")
    write_manifest(search.folder, manifest)
    return manifest


def guidelines_file(search: Search, manifest: SearchManifest) -> str:
    """Return the text that a search with a gain writes."""
    origin = f"<!-- Found by autojudge optimize. {manifest.conclusion} -->"
    return f"{manifest.guidelines}\n\n{origin}\n{fitted_comment(search.fitted)}\n"


class _Pass:
    """Takes a search from where its manifest stands to its end, or to a stop."""

    def __init__(self, search: Search, manifest: SearchManifest, store: Store, watcher: Watcher) -> None:
        self._search, self._manifest, self._watcher, self._ledger = search, manifest, watcher, store.ledger
        self._store, self._payer = store, Payer(manifest.id, manifest.id)
        self._calls_file = search.folder / "calls.parquet"

    def _take_up(self, gateway: Gateway) -> None:
        """Go on from the calls of earlier passes."""
        manifest, self._gateway = self._manifest, gateway
        self._evaluator = Evaluator(
            self._search, gateway, RunOutcomes(self._store, manifest.id), self._watcher
        )
        earlier = read_table(self._calls_file).to_dicts() if self._calls_file.exists() else []
        # The bill outlives the ledger, so that the budget still holds if that was deleted.
        self._ledger.adopt((Call(**row) for row in earlier if row["paid"]), self._payer)
        if manifest.winner is not None:
            self._evaluator.used(Call(**row) for row in earlier)
        self._evaluator.paid_usd = self._ledger.spending(manifest.id).paid_usd

    def _paid(self, call: Call) -> None:
        self._evaluator.paid_usd = total([self._evaluator.paid_usd, call.cost_usd])

    def _waiting(self, batches: Sequence[WaitingBatch]) -> None:
        for batch in batches:
            self._watcher.warn(str(batch))

    def _notice(self, message: str) -> None:
        if message not in self._manifest.notices:
            self._manifest.notices.append(message)
            self._watcher.warn(message)

    async def run(self) -> None:
        """Search, and save how it ended."""
        stopped = None
        async with open_gateway(
            self._search.config,
            self._store,
            self._payer,
            on_call=self._paid,
            on_notice=self._notice,
            on_waiting=self._waiting,
        ) as gateway:
            self._take_up(gateway)
            try:
                await with_graceful_stop(self._work(), gateway.stop, self._watcher.warn)
            except AutoJudgeError as error:
                stopped = str(error)
        self._save(stopped)

    async def _work(self) -> None:
        manifest = self._manifest
        # The choice is saved before the test split is touched, and is final, so that there is one test.
        if manifest.winner is None and (best := await self._choose()):
            manifest.winner = best
            self._save("interrupted")
        if manifest.winner is not None:
            keep_back(self._gateway, 0)
            start, winner = manifest.candidates[0], manifest.candidates[manifest.winner]
            manifest.test = await compare_on_test(self._evaluator, start.guidelines, winner.guidelines)
            if others := _earlier_tests(self._search.folder, manifest.test_hash):
                self._notice(
                    f"This test split was also judged by {', '.join(others)}. "
                    "The p-value does not allow for picking the best of several searches."
                )

    async def _choose(self) -> int:
        """Find candidates, and return the number of the one that is best on validation."""
        config, population = self._search.config, Population(self._evaluator)
        self._manifest.notices.clear()  # They are about an earlier pass, which this one retraces.
        try:
            start = await population.add({}, [])
            kept = cost_of_test(self._search, self._gateway, start)
            keep_back(self._gateway, kept)
            try:
                if not population.is_perfect:
                    await (rewrite if config.rewrite else evolve)(population)
            except BudgetReached:
                reason = f"{dollars(kept)} of the budget of ${config.budget:g} is kept for the test"
                if not population.rounds:
                    raise BudgetReached(
                        f"{reason}, which leaves too little for one round; "
                        "to go on, run again with a higher --budget"
                    ) from None
                self._notice(f"The search ended after {counted(population.rounds, 'round')}: {reason}.")
        finally:
            self._manifest.candidates, self._manifest.rounds = population.candidates, population.rounds
        return population.best.number

    def _save(self, stopped: str | None) -> None:
        """Write calls.parquet and the manifest."""
        manifest = self._manifest
        paid = {call.id: call for call in self._ledger.paid_by(manifest.id)}
        calls = self._evaluator.calls | paid
        with writing(self._calls_file, COLUMNS["calls"]) as rows:
            for call in calls.values():
                rows.add(dict(call) | {"benchmark": manifest.benchmark, "paid": call.id in paid})
        manifest.summary = Summary(
            **vars(self._ledger.spending(manifest.id)),
            calls=len(calls),
            replayed=len(calls) - len(paid),
            cost_usd=total(call.standalone_usd for call in calls.values()),
            saved_usd=total(call.own_saving_usd for call in calls.values()),
            stopped=stopped,
            waiting=self._gateway.waiting,
        )
        write_manifest(self._search.folder, manifest)


def _earlier_tests(folder: Path, test_hash: str) -> Sequence[str]:
    """Return the names of the searches beside this one that have judged the same test split."""
    names = []
    for other in sorted(folder.parent.iterdir()):
        with suppress(InputError):  # Most folders are not searches.
            if (
                other != folder
                and (found := SearchManifest.read(other)).test
                and found.test_hash == test_hash
            ):
                names.append(other.name)
    return names
