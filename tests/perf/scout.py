"""Inspect Scout's side of the speed benchmark. It runs in an environment of its own.

python scout.py load DATA DATABASE
python scout.py scan DATABASE URL SLOTS PROCESSES
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Literal

import tiktoken
from inspect_ai.model import ChatMessageUser, GenerateConfig
from inspect_scout import (
    AnswerStructured,
    Transcript,
    llm_scanner,
    scan,
    scanner,
    transcripts_db,
    transcripts_from,
)
from pydantic import BaseModel, Field
from questions import QUESTIONS


class Tokenizer:
    """Stands in for the one that Scout would download, and costs it next to no time."""

    def encode(self, text, **options):
        return range(len(text) // 4)


# On import, so that the processes which Scout spawns have it too.
tiktoken.get_encoding = tiktoken.encoding_for_model = lambda name: Tokenizer()


class Finding(BaseModel):
    explanation: str = Field(description="Why")
    score: Literal["ideal", "fair", "poor"] = Field(description="The score")


@scanner(messages="all")
def judge(question):
    return llm_scanner(question=question, answer=AnswerStructured(type=Finding), context_window=1_000_000)


async def load(data, database):
    transcripts = []
    for number, file in enumerate(sorted(Path(data).rglob("*.json"))):
        record = json.loads(file.read_bytes())
        texts = [
            record["question"],
            *(f"{m.get('name') or m['role']}: {m['content']}" for m in record["history"]),
        ]
        messages = [ChatMessageUser(content=text) for text in texts]
        transcripts.append(Transcript(transcript_id=str(number), messages=messages))
    async with transcripts_db(database) as db:
        await db.insert(transcripts)


def run(database, url, slots, processes):
    os.environ |= {"LOCAL_API_KEY": "none", "LOCAL_BASE_URL": url}
    status = scan(
        scanners={name: judge(question) for name, question in QUESTIONS.items()},
        transcripts=transcripts_from(database),
        model="openai-api/local/any",
        model_config=GenerateConfig(max_connections=int(slots)),
        max_transcripts=int(slots),
        max_processes=int(processes),
        display="none",
    )
    if status.errors or not status.complete:
        sys.exit(f"Scout did not finish: {status.errors[:1]}")


if __name__ == "__main__":
    asyncio.run(load(*sys.argv[2:])) if sys.argv[1] == "load" else run(*sys.argv[2:])
