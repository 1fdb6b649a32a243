"""This module downloads files of a Hugging Face data set, and says how large they are first."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.environment import variable
from autojudge.plumbing.text import one_line

_STATUSES = {
    401: "access was refused: accept its terms, and set HF_TOKEN to a valid token or run `hf auth login`",
    403: "your token may not read it: accept its terms, and let a fine-grained token read gated repositories",
    404: "a file is missing there",
    429: "too many requests were made: wait a few minutes and run again, which keeps what has arrived",
}


@dataclass(frozen=True)
class Download:
    """These are some files of a data set at one commit. A file that is in the cache costs no request."""

    repository: str
    revision: str
    files: Sequence[str]
    how_to_get: str
    folder: str = ""  # the part of the repository that `run` returns

    def size(self) -> int:
        """Return how many bytes are still to be downloaded, without downloading any."""
        from huggingface_hub import try_to_load_from_cache

        place: dict[str, Any] = {"repo_type": "dataset", "revision": self.revision}
        absent = [
            f for f in self.files if not isinstance(try_to_load_from_cache(self.repository, f, **place), str)
        ]
        with asking_hub(self.repository, self.how_to_get), ThreadPoolExecutor(8) as threads:
            return sum(threads.map(lambda file: self._get(file, dry_run=True).file_size or 0, absent))

    def run(self) -> Path:
        """Download the files, and return the path to read them from."""
        with asking_hub(self.repository, self.how_to_get):
            paths = [Path(self._get(file, dry_run=False)) for file in self.files]
        return paths[0].parents[self.files[0].count("/")] / self.folder

    def _get(self, file: str, *, dry_run: bool) -> Any:
        from huggingface_hub import hf_hub_download

        return hf_hub_download(
            self.repository,
            file,
            repo_type="dataset",
            revision=self.revision,
            dry_run=dry_run,
            token=variable("HF_TOKEN"),
        )


@contextmanager
def asking_hub(repository: str, advice: str) -> Iterator[None]:
    """Let the client say when it waits, keep its other warnings back, and explain its errors."""
    from huggingface_hub import constants

    def is_wait(record: logging.LogRecord) -> bool:
        return "[Retry " in record.getMessage()

    constants.HF_HUB_DISABLE_TELEMETRY = True
    client = logging.getLogger("huggingface_hub.utils._http")
    client.addFilter(is_wait)
    try:
        yield
    except Exception as error:  # The client lets through errors of HTTP, the disk and its transfer library.
        problem = f"cannot download {repository} from Hugging Face ({_cause(error)})"
        raise InputError(f"{problem}. {advice}") from None
    finally:
        client.removeFilter(is_wait)


def has_token() -> bool:
    """Return whether the user has a Hugging Face token, from HF_TOKEN or from `hf auth login`."""
    from huggingface_hub import get_token

    return bool(variable("HF_TOKEN") or get_token())


def _cause(error: BaseException) -> str:
    """Return what went wrong. The client wraps most faults in one vague error, so its causes are read."""
    import httpx2
    from huggingface_hub.errors import OfflineModeIsEnabled

    if status := getattr(getattr(error, "response", None), "status_code", None):
        return _STATUSES.get(status, f"the server answered with HTTP {status}: try again later")
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set, and the files are not in the cache"
    if isinstance(error, httpx2.TransportError):
        return f"it cannot be reached, so check your connection and proxy: {one_line(error, 80)}"
    return _cause(error.__cause__) if error.__cause__ else one_line(error, 120)
