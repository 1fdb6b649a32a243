"""Read the traces that a new evaluation begins with: uploaded files, or the bundled samples."""

import re
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from starlette.datastructures import UploadFile

from autojudge.errors import InputError
from autojudge.importers import ImportedTrace, Unreadable, read_traces
from autojudge_benchmarks import registry
from autojudge_tasks.ingest.downloads import locate
from autojudge_tasks.run.wording import counted


@cache
def samples() -> dict[str, ImportedTrace]:
    """Return the traces of the sample benchmark, by id."""
    sample = registry.load("sample")
    cases = sample.dataset.read(locate(sample, None, []), None)
    return {case.trace_id: ImportedTrace(case.trace, "plain") for case in cases if case.trace}


def read_uploads(files: Sequence[UploadFile]) -> tuple[list[ImportedTrace], list[str]]:
    """Return the files' traces, and what to tell the user about them. Raise InputError if there are none."""
    errors: list[str] = []
    given: dict[Path, str] = {}  # each file's name as the user knows it
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            # The name gives the format and the trace's id.
            name = re.sub(r"[^\w.-]+", "_", Path(file.filename or "").name)[-60:].lstrip(".") or "trace"
            path = Path(folder, f"{len(given)}-{name}" if Path(folder, name).exists() else name)
            if (content := file.file.read()).strip():
                path.write_bytes(content)
                given[path] = file.filename or name
            elif file.filename:
                errors.append(f"{file.filename}: this file is empty")

        def as_given(message: str) -> str:
            pattern = rf"{re.escape(folder)}/[\w.-]+"
            return re.sub(pattern, lambda found: given.get(Path(found[0]), Path(found[0]).name), message)

        try:
            found = list(read_traces(list(given))) if given else []
        except InputError as error:
            raise InputError(as_given(str(error))) from None
    errors += [as_given(one.error) for one in found if isinstance(one, Unreadable)]
    if not (traces := [one for one in found if isinstance(one, ImportedTrace)]):
        raise InputError(errors[0] if errors else "choose files that hold traces, or one of the samples")
    notices = list(dict.fromkeys(as_given(notice) for one in traces for notice in one.notices))[:5]
    if errors:
        notices.insert(0, f"Left out as unreadable: {counted(len(errors), 'trace')}, such as {errors[0]}")
    return traces, notices
