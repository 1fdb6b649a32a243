"""Batches as files in a folder, for `vllm run-batch` or any provider that reads OpenAI's rows."""

import re
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from autojudge.errors import InputError, RunStopped
from autojudge.gateway.batches.apis.base import BatchApi, Results
from autojudge.gateway.batches.apis.codecs import ChatCodec, Encoded
from autojudge.gateway.batches.apis.openai import read_row, request_lines
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.plumbing.files import disk_errors, read_json_lines, replacing
from autojudge.store.batches import Batch, Batches

_NAME = re.compile(r"(?:requests|responses)-(\d+)\.jsonl")


class FileBatches(BatchApi):
    """Writes requests-NNN.jsonl, and reads responses-NNN.jsonl."""

    def __init__(self, endpoint: Endpoint, folder: Path, batches: Batches) -> None:
        super().__init__(endpoint)
        self.codec = ChatCodec(endpoint)
        self._folder = folder
        self._batches = batches

    async def submit(self, batch: Batch, requests: Sequence[Encoded]) -> str:
        with disk_errors():
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / ".lock"):
                # A file may have been moved to the machine that answers it.
                used = (b.name or "" for b in self._batches.known() if b.folder == str(self._folder))
                names = [*used, *(path.name for path in self._folder.iterdir())]
                last = max((int(found[1]) for name in names if (found := _NAME.fullmatch(name))), default=0)
                name = f"requests-{last + 1:03}.jsonl"
                with replacing(self._folder / name) as scratch, scratch.open("wb") as file:
                    file.writelines(request_lines(batch, requests))
        return name

    async def find(self, batch: Batch) -> list[str]:
        with disk_errors():
            for path in self._folder.iterdir() if self._folder.is_dir() else ():
                if _NAME.fullmatch(path.name):
                    with path.open("rb") as file:
                        if batch.id.encode() in file.readline():
                            return [path.name.replace("responses", "requests")]
        return []

    async def results(self, batch: Batch, name: str) -> Results | None:
        path = self._folder / name.replace("requests", "responses")
        if not path.exists():
            return None
        results = Results("answered")
        try:
            results.read((value for _, value in read_json_lines(path, keep_going=True)), read_row)
        except InputError as error:
            raise RunStopped(str(error)) from None
        if not (results.rows or results.cut):
            return None  # vLLM empties the file when it starts.
        if not any(row.id.startswith(batch.id) for row in results.rows):
            raise RunStopped(f"{path}: holds no answer to {name}; put the right file there, or delete it")
        if not any(row.body for row in results.rows):
            raise RunStopped(f"{path}: holds no responses; is it a copy of {name}?")
        return results
