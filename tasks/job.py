"""A config made concrete: the traces to judge, how, and into which folder. Nothing is spent here."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import polars as pl

from autojudge.errors import InputError
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.methods import Plan, models_asked
from autojudge.methods.design import BATCH_SAMPLES
from autojudge.plumbing.text import digest, one_line
from autojudge.pool import fixed_pool
from autojudge.prompts import prompts_hash
from autojudge.store.outcomes import RowKey
from autojudge.trace import Trace
from autojudge_benchmarks import registry
from autojudge_benchmarks.base import Benchmark
from autojudge_tasks.config import RunConfig
from autojudge_tasks.dataset import VERSION, Dataset, shuffled
from autojudge_tasks.folder import Data, Manifest, RunFolder
from autojudge_tasks.source import Source, open_source
from autojudge_tasks.workspaces import fingerprint

# These change no verdict, or only name files whose content is in the identity instead.
INCIDENTAL = {
    *("store", "concurrency", "budget", "prices", "timeout", "retry_wait", "results", "name", "cluster"),
    *("data", "subset", "traces", "since", "until", "tags", "labels", "objective", "taxonomy", "schema"),
    *("within", "exclude"),
}
_LOCAL_NOTICE = (
    "A model as small as SmolLM2 only shows that the plumbing works: its verdicts are noise. "
    "For real ones, set OPENROUTER_API_KEY and try `autojudge run sample`. "
    "--model chooses the model, and --base-url your own server."
)


@dataclass(frozen=True)
class Job:
    config: RunConfig
    source: Source
    dataset: Dataset
    plan: Plan

    @classmethod
    def prepare(cls, config: RunConfig, *, check_models: bool = True) -> "Job":
        """Raises InputError for all that can be known to be wrong before a request."""
        pool = fixed_pool(config)
        # Keys come before a download, but after mistakes in the paths that were typed.
        if check_models and not (config.data or config.traces):
            require_models(config, models_asked(config, pool))
        source = open_source(config)
        benchmark = source.benchmark
        plan = Plan(benchmark.objective, config, pool, gist=benchmark.gist_of)
        job = cls(config, source, Dataset.ingest(source, config.results), plan)
        if check_models:
            require_models(config, plan.models)
        if config.show_answer and job.cases["answer"].is_null().all():
            raise InputError(f"{benchmark.name} has no right answers to show; leave out show_answer")
        job._check_name()
        return job

    @property
    def benchmark(self) -> Benchmark:
        return self.source.benchmark

    @cached_property
    def cases(self) -> pl.DataFrame:
        """The rows of labels.parquet that this run judges."""
        return self.dataset.sample(self.config.limit, self.config.seed)

    @cached_property
    def _positions(self) -> dict[tuple[str, str], int]:
        return {key: row for row, key in enumerate(self.cases.select("subset", "trace_id").iter_rows())}

    def row_keys(self) -> Iterator[RowKey]:
        """One repeat after another, so that a run that stops early has whole repeats."""
        return (RowKey(*key, repeat) for repeat in range(self.config.repeats) for key in self._positions)

    @property
    def rows(self) -> int:
        return len(self.cases) * self.config.repeats

    def case(self, key: RowKey) -> dict[str, Any]:
        return self.cases.row(self._positions[key.subset, key.trace_id], named=True)

    def trace(self, case: dict[str, Any]) -> Trace | None:
        """As the judges see it."""
        trace = self.dataset.trace(case)
        if trace and self.config.show_answer and case["answer"]:
            return replace(trace, task=f"{trace.task}\n\nThe task's right answer: {case['answer']}")
        return trace

    @property
    def needs_batch_pool(self) -> bool:
        return self.config.pool == "per-batch" and self.config.uses_pool

    def batch_samples(self, repeat: int) -> list[Trace]:
        """Drawn from all the data, so that runs with different limits share their pool."""
        cases = self.dataset.sample(None, 0).filter(pl.col("characters") > 0)
        rows = shuffled(cases, [self.config.seed, repeat])[:BATCH_SAMPLES]
        return [trace for case in cases[rows].iter_rows(named=True) if (trace := self.trace(case))]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The config, without secrets."""
        settings = self.config.without_secrets()
        if self.config.benchmark and self.config.benchmark not in registry.NAMES:
            settings["benchmark"] = str(self.benchmark.folder)
        return settings

    @cached_property
    def identity(self) -> dict[str, Any]:
        objective = self.plan.objective
        return {key: value for key, value in self.settings.items() if key not in INCIDENTAL} | {
            "benchmark": self.benchmark.name,
            "subset": sorted(self.cases["subset"].unique()),
            "data": self._hash("trace_hash", *["answer"] * self.config.show_answer),
            "taxonomy": digest(objective.taxonomy),
            "schema": digest([objective.schema.json_schema, objective.schema.prose]),
            "pool": digest(self.plan.pool.to_dict()) if self.plan.pool else self.config.pool,
            "prompts": prompts_hash(),
            **self._workspaces(),
        }

    def _workspaces(self) -> dict[str, str]:
        if not (assignment := self.source.assignment):
            return {}
        return {"workspaces": digest([fingerprint(assignment(*key)) for key in self._positions])}

    def _hash(self, *columns: str) -> str:
        return digest(
            sorted(self.cases.select("subset", "trace_id", *columns).rows(), key=lambda row: row[:2])
        )

    @cached_property
    def folder(self) -> RunFolder:
        model = re.sub(r"[^A-Za-z0-9.]+", "-", self.config.model.rpartition("/")[2]).strip("-.")[:40]
        stamp = digest(json.dumps(self.identity, sort_keys=True))[:8]
        method = "agent" if self.source.assignment and self.config.uses_pool else self.config.method
        name = self.config.name or f"{self.benchmark.name}-{method}-{model}-{stamp}"
        return RunFolder(self.config.results.joinpath(*self.config.within, name))

    def _check_name(self) -> None:
        before = self.folder.manifest().identity if self.folder.exists else self.identity
        differences = [
            key if _is_hash(now) or _is_hash(before.get(key)) else f"{key} ({before.get(key)!r}, now {now!r})"
            for key, now in self.identity.items()
            if now != before.get(key)
        ]
        if differences:
            raise InputError(
                f"{self.folder.path} holds a run that differs in {one_line(', '.join(differences), 500)}; "
                "choose another --name"
            )

    def manifest(self) -> Manifest:
        """Of the run in this folder, or of a new one."""
        before = self.folder.manifest() if self.folder.exists else None
        small = any(model.startswith("local:") and "smollm" in model.lower() for model in self.plan.models)
        notices = [self.benchmark.notice, _LOCAL_NOTICE if small else ""]
        if unmatched := set(self.source.labelled) - set(self.dataset.sample(None, 0)["trace_id"]):
            notices.append(
                f"{len(unmatched)} labels name no trace and are left out, such as {min(unmatched)!r}."
            )
        return Manifest(
            id=before.id if before else uuid.uuid4().hex,
            name=self.folder.path.name,
            created=before.created if before else datetime.now(UTC).isoformat(timespec="seconds"),
            version=VERSION,
            benchmark=self.benchmark.name,
            settings=self.settings,
            identity=self.identity,
            prompt_hash=self.identity["prompts"],
            data=Data(
                hash=self._hash("trace_hash"),
                labels_hash=self._hash("label"),
                revision=self.source.revision,
                origin=self.source.origin,
                folder=os.path.relpath(self.dataset.folder.resolve(), self.folder.path.resolve()),
                traces=len(self.cases),
                defects=self.dataset.defects,
            ),
            taxonomy=self.plan.objective.taxonomy,
            output_schema=self.plan.objective.schema.json_schema,
            notices=[notice for notice in notices if notice],
        )


def require_models(config: RunConfig, models: list[str]) -> None:
    for model in models:
        Endpoint(model, config).check()


def _is_hash(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{64}", value))
