"""These modules read the messages of every model provider and framework into one type."""

from autojudge.importers.messages.dialects import (
    REDACTED,
    Message,
    Part,
    conversation_in,
    is_message,
    output_text,
    read_message,
    read_messages,
    read_parts,
    said,
    system_prompt,
)

__all__ = [
    "REDACTED",
    "Message",
    "Part",
    "conversation_in",
    "is_message",
    "output_text",
    "read_message",
    "read_messages",
    "read_parts",
    "said",
    "system_prompt",
]
