"""Find the user's Langfuse project in the environment."""

from typing import TYPE_CHECKING

from autojudge.errors import InputError
from autojudge.plumbing.environment import variable

if TYPE_CHECKING:
    from autojudge.langfuse_io.server import Server

KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
_CLOUD = "https://cloud.langfuse.com"


def connect(*, timeout: float) -> "Server":
    """Return the server that the environment names. Nothing is sent to it yet."""
    try:
        import langfuse  # noqa: F401, PLC0415 (an optional extra)
    except ImportError:
        raise InputError(
            'Langfuse needs a package that is not installed: pip install ".[langfuse]"'
        ) from None
    from autojudge.langfuse_io.server import Server  # noqa: PLC0415 (an optional extra)

    if missing := [name for name in KEYS if not variable(name)]:
        raise InputError(f"Langfuse needs both of its keys: set {' and '.join(missing)}")
    url = variable("LANGFUSE_BASE_URL") or variable("LANGFUSE_HOST") or _CLOUD
    public, secret = (variable(name) or "" for name in KEYS)
    return Server(url, public, secret, timeout)
