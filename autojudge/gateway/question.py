"""What a method asks of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autojudge.schemas.json_schema import Json
from autojudge.schemas.output import Shape


@dataclass(frozen=True)
class Image:
    data: bytes
    media_type: str
    caption: str


@dataclass(frozen=True)
class Tool:
    """`run` is given valid arguments and the most tokens that its result may take."""

    name: str
    description: str
    parameters: Json
    run: Callable[[Json, int], str | Image]


@dataclass(frozen=True, kw_only=True)
class Question:
    """The prompt is `system`, `shared`, `own`, in that order, so that providers can cache its start."""

    stage: str
    model: str
    temperature: float
    system: str
    shared: str
    own: str
    shape: Shape
    judge: str = ""
    tools: Sequence[Tool] = ()
    tool_rounds: int = 6
    reused: bool = False  # whether other questions start with the same `shared` text and shape
    draw: int = 0  # tells apart questions that are otherwise the same
