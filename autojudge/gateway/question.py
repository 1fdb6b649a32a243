"""What a method asks of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from autojudge.prompts import Prompts
from autojudge.schemas.json_schema import Json
from autojudge.schemas.output import Shape
from autojudge.settings import Settings

IMAGE_TOKENS = 2000


@dataclass(frozen=True)
class Image:
    """A picture that a tool shows to the model."""

    data: bytes
    media_type: str
    caption: str


@dataclass(frozen=True)
class Tool:
    """A tool. `run` is given valid arguments, and the most tokens that its result may take."""

    name: str
    description: str
    parameters: Json
    run: Callable[[Json, int], str | Image]


@dataclass(frozen=True, kw_only=True)
class Question:
    """One question. Its prompt is `system`, `shared`, then `own`, so that its start can be cached."""

    stage: str
    model: str
    temperature: float | Literal["none"]
    prompts: Prompts  # for the notes that follow a rejected answer, and the like
    system: str
    shared: str
    own: str
    shape: Shape
    # Where questions share a shape for the cache's sake, the part of it that this one needs. It is sent
    # instead to servers whose cache does not depend on the shape, and after a rejected answer.
    own_schema: Json | None = None
    judge: str = ""
    tools: Sequence[Tool] = ()
    tool_rounds: int = 6
    needs_tools: bool = False  # whether to raise ToolsRefused where a server takes none
    reused: bool = False  # whether other questions start with the same `shared` text and shape
    draw: int = 0  # tells apart questions that are otherwise the same


def answer_room(settings: Settings, window: int | None) -> int:
    """Return the tokens to keep for an answer: `max_tokens`, but no more than a quarter of the window."""
    return min(settings.max_tokens, window // 4) if window else settings.max_tokens
