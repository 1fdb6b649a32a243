"""`local:HF_ID`: finding the files of a model that runs in this process."""

import importlib.util
from functools import cache, partial
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.environment import variable
from autojudge.plumbing.files import read_json
from autojudge.plumbing.text import one_line


def check(model_id: str) -> None:
    if not importlib.util.find_spec("mistralrs"):
        raise InputError(f'local:{model_id} needs the "local" extra: pip install ".[local]"')
    window(model_id)


@cache
def window(model_id: str) -> int | None:
    size: int | None = read_json(download(model_id, "config.json") / "config.json").get(
        "max_position_embeddings"
    )
    return size


def download(model_id: str, *patterns: str) -> Path:
    if Path(model_id).is_dir():
        return Path(model_id)
    from huggingface_hub import snapshot_download  # noqa: PLC0415 (slow to import)
    from huggingface_hub.utils.tqdm import tqdm  # noqa: PLC0415 (slow to import)

    try:
        folder = snapshot_download(  # type: ignore[call-overload]
            model_id,
            allow_patterns=list(patterns),
            ignore_patterns=["*/*"],
            token=variable("HF_TOKEN"),
            tqdm_class=partial(tqdm, disable=True),  # It would draw bars even for files that it has.
        )
        return Path(folder)
    except Exception as error:  # The hub's client raises its own, httpx's and the system's.
        raise InputError(
            f"local:{model_id}: not a folder, and not downloaded: {one_line(error, 200)}"
        ) from None
