"""Every reader turns what it finds into messages, each of which is a list of parts."""

from dataclasses import dataclass
from typing import Literal

REDACTED = "__REDACTED__"


@dataclass(frozen=True)
class Part:
    """This is one piece of a message. A call's `text` is its arguments, and `name` is its tool."""

    kind: Literal["text", "reasoning", "call", "result", "placeholder"]
    text: str
    name: str = ""
    call_id: str = ""
    failed: bool = False

    @property
    def has_text(self) -> bool:
        """Return whether the part gives a judge something to read."""
        return self.kind != "placeholder" and self.text.strip() not in ("", "{}", REDACTED)


@dataclass(frozen=True)
class Message:
    """This is one turn. `name` is the speaker where the role does not say it, and `note` qualifies it."""

    role: str
    parts: list[Part]
    name: str = ""
    note: str = ""

    @property
    def text(self) -> str:
        """Return the message's words, without its reasoning, calls and results."""
        return "\n".join(part.text for part in self.parts if part.kind == "text")
