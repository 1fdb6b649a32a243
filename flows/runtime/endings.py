"""How the end of a step is shown in Prefect."""

from typing import NamedTuple

from autojudge.plumbing.environment import redact
from autojudge.records import Outcome
from autojudge_tasks.run.manifests import Summary


class Ending(NamedTuple):
    """Says whether a step failed, and why. It has no traceback, which might quote a secret."""

    failed: bool = False
    message: str | None = None


def ending_of(result: object) -> Ending:
    """Return the ending of a step that returned or raised this."""
    match result:
        case Ending():
            return result
        case BaseException():
            return _ending(True, str(result) or repr(result))
        case Summary(waiting=[batch, *_], stopped=None):
            return _ending(False, str(batch))
        case Summary() if not result.all_ok:
            return _ending(True, result.stopped or result.statuses)
        case Outcome():
            return _ending(result.status == "failed", result.error)
    return Ending()


def _ending(failed: bool, message: str | None) -> Ending:
    return Ending(failed, message and redact(message).replace("\0", ""))
