"""Checking a draft, pricing it, writing its pool, and turning it into a command."""

import asyncio
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from autojudge.errors import AutoJudgeError, InputError
from autojudge.gateway import Gateway, Session
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.methods import models_asked
from autojudge.methods.design import pool_for
from autojudge.objective import Objective
from autojudge.plumbing.environment import redact
from autojudge.plumbing.files import write_text
from autojudge.plumbing.text import digest
from autojudge.pool import Pool
from autojudge.schemas.output import OutputSchema
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge_tasks.config import RunConfig
from autojudge_tasks.estimate import Estimate, estimate
from autojudge_tasks.job import Job
from autojudge_ui.workbench.drafts import Draft, DraftFolder


class Evaluation:
    """`served` are the options of `autojudge serve`. `problems` has a message for each part that is wrong."""

    def __init__(self, served: Mapping[str, Any], folder: DraftFolder, draft: Draft) -> None:
        self._folder, self._draft = folder, draft
        typed = {key: getattr(draft, key).strip() for key in ("model", "meta_model", "max_judges")}
        self._options = {key: value for key, value in {**served, **typed}.items() if value is not None}
        self.problems: dict[str, str] = {}
        with self.noting("taxonomy"):
            Objective.of(draft.taxonomy, {"any": "field"})
        with self.noting("schema"):
            OutputSchema.of(draft.output_schema)
        with self.noting("pool"):
            draft.pool()
        with self.noting("settings"):
            config, default = RunConfig.resolve(self._options), RunConfig.resolve(served)
            for model in (config.model, config.meta_model):
                _check_same_place(model, default)

    @contextmanager
    def noting(self, part: str) -> Iterator[None]:
        try:
            yield
        except AutoJudgeError as error:
            self.problems[part] = redact(str(error))

    def estimate(self) -> Estimate | None:
        """Also notes what would stop a launch, such as a missing key."""
        result = None
        if not self.problems.keys() - {"generate"}:
            with self.noting("launch"), tempfile.TemporaryDirectory() as scratch:
                job = Job.prepare(RunConfig.resolve(self._run_options(Path(scratch))), check_models=False)
                result = asyncio.run(estimate([job]))
                for model in job.plan.models:
                    Endpoint(model, job.config).check()
        return result

    def generate(self) -> None:
        """Replaces the draft's pool. What that costs is in the results folder's ledger, whatever happens."""
        if not self.problems.keys() - {"pool"}:
            with self.noting("generate"):
                self._draft.take(asyncio.run(self._generate()))
                self.problems.pop("pool", None)

    async def _generate(self) -> Pool:
        config, draft = RunConfig.resolve(self._options), self._draft
        payer = Payer(*[f"workbench-{self._folder.path.name}"] * 2)
        objective = Objective.of(draft.taxonomy, draft.output_schema)
        with Store(config.store_location) as store:
            try:
                async with Gateway(config, store, payer) as gateway:
                    gateway.check(models_asked(config, None))
                    with Session(gateway) as session:
                        return await pool_for(session, objective, [self._folder.trace()], batch=False)
            finally:
                draft.spent = store.ledger.spending(payer.run)

    def command(self) -> tuple[str, list[str]]:
        """The run's name, and the arguments of `autojudge`. The same draft gives the same run."""
        # In a folder that later edits leave alone, since the command reads them in its own time.
        options = self._run_options(self._folder.path / digest(self._draft.model_dump())[:12])
        stamp = Job.prepare(RunConfig.resolve(options)).folder.path.name.rpartition("-")[2]
        words = re.findall("[A-Za-z0-9_]+", self._folder.trace().id[:40])
        name = options["name"] = "-".join(["workbench", *words, stamp])
        trace = options.pop("traces")
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        return name, ["judge", *flags, "--", trace]

    def _run_options(self, folder: Path) -> dict[str, Any]:
        files = {"taxonomy": folder / "taxonomy.md", "schema": folder / "schema.txt"}
        write_text(files["taxonomy"], self._draft.taxonomy)
        write_text(files["schema"], self._draft.output_schema)
        if pool := self._draft.pool():
            pool.save(files.setdefault("pool", folder / "pool.json"))
        files["traces"] = self._folder.trace_file
        return self._options | {key: str(file) for key, file in files.items()}


def _check_same_place(model: str, served: RunConfig) -> None:
    """A name also says where a request goes, or what is loaded here. A page may not choose that."""

    def place(name: str) -> tuple[str, str]:
        endpoint = Endpoint(name, served)
        return endpoint.kind, {"local": name, "provider": name.partition(":")[0]}.get(endpoint.kind, "")

    if not model.isprintable() or place(model) not in (place(served.model), place(served.meta_model)):
        raise InputError(
            f"{model} is not served where {served.model} is; "
            "to use it, start `autojudge serve` again with --model"
        )
