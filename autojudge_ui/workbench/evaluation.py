"""This module checks a draft, prices it, writes its pool, and turns it into a command."""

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
from autojudge.methods import Plan
from autojudge.methods.design import write_pool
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
from autojudge_tasks.runs.identity import name_hash
from autojudge_tasks.runs.job import Job, require_models
from autojudge_ui.workbench.drafts import Draft, DraftFolder


class Evaluation:
    """This works on a draft under the options of `autojudge serve`.

    `problems` has a message for each part that is wrong, and `fields` says how the schema was understood.
    """

    def __init__(self, served: Mapping[str, Any], folder: DraftFolder, draft: Draft) -> None:
        self._folder, self._draft = folder, draft
        typed = {key: getattr(draft, key).strip() for key in ("model", "meta_model", "max_judges")}
        self._options = {key: value for key, value in {**served, **typed}.items() if value is not None}
        self.problems: dict[str, str] = {}
        self.fields = ""
        with self.checking("taxonomy"):
            Objective.of(draft.taxonomy, {"any": "field"})
        with self.checking("schema"):
            self.fields = OutputSchema.of(draft.output_schema).summary()
        with self.checking("pool"):
            draft.pool()
        with self.checking("settings"):
            config, default = RunConfig.resolve(self._options), RunConfig.resolve(served)
            for model in (config.model, config.meta_model):
                _check_same_place(model, default)

    @contextmanager
    def checking(self, part: str) -> Iterator[None]:
        """Record an error in the block as the problem of this part."""
        try:
            yield
        except AutoJudgeError as error:
            self.problems[part] = redact(str(error))

    def estimate(self) -> Estimate | None:
        """Return the estimate, and record what would stop a launch, such as a missing key."""
        result = None
        if not self.problems.keys() - {"generate"}:
            with self.checking("launch"), tempfile.TemporaryDirectory() as scratch:
                job = Job.prepare(RunConfig.resolve(self._run_options(Path(scratch))), check_models=False)
                result = asyncio.run(estimate([job]))
                require_models(job.config, job.plan.models)
        return result

    def generate(self) -> None:
        """Replace the draft's pool. What that costs is in the results folder's ledger, whatever happens."""
        if not self.problems.keys() - {"pool"}:
            with self.checking("generate"):
                self._draft.take(asyncio.run(self._generate()))
                self.problems.pop("pool", None)

    async def _generate(self) -> Pool:
        config, draft = RunConfig.resolve(self._options), self._draft
        payer = Payer(*[f"workbench-{self._folder.path.name}"] * 2)
        plan = Plan.of(Objective.of(draft.taxonomy, draft.output_schema), config)
        with Store(config.store_location) as store:
            try:
                async with Gateway(config, store, payer) as gateway:
                    gateway.check(plan.models)
                    with Session(gateway) as session:
                        return await write_pool(session, plan, [self._folder.trace()], batch=False)
            finally:
                draft.spent = store.ledger.spending(payer.run)

    def command(self) -> tuple[str, list[str]]:
        """Return the run's name, and the arguments of `autojudge`. The same draft gives the same run."""
        # In a folder that later edits leave alone, since the command reads them in its own time.
        options = self._run_options(self._folder.path / digest(self._draft.model_dump())[:12])
        job = Job.read(RunConfig.resolve(options))
        stamp = name_hash(job.identity, job.data_hashes, job.plan.prompts.hash)
        words = re.findall("[A-Za-z0-9_]+", self._folder.trace().id[:40])
        name = options["name"] = "-".join(["workbench", *words, stamp])
        trace = options.pop("traces")
        flags = [
            f"--{key.replace('_', '-')}" + f"={value}" * (value is not True) for key, value in options.items()
        ]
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
    """Refuse a model whose name sends requests elsewhere or loads files, which a page may not choose."""

    def place(name: str) -> tuple[str, str]:
        endpoint = Endpoint(name, served)
        return endpoint.kind, {"local": name, "provider": name.partition(":")[0]}.get(endpoint.kind, "")

    if not model.isprintable() or place(model) not in (place(served.model), place(served.meta_model)):
        raise InputError(
            f"{model} is not served where {served.model} is; "
            "to use it, start `autojudge serve` again with --model"
        )
