"""A gateway that sends nothing: it replays what the ledger holds, and makes up the rest, to count it."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart

from autojudge.gateway.gateway import Gateway
from autojudge.gateway.request import Request
from autojudge.gateway.session import Session
from autojudge.plumbing.text import count_tokens, to_json
from autojudge.records import Call
from autojudge.schemas.json_schema import Json
from autojudge.settings import Settings
from autojudge.store import Store
from autojudge.store.ledger import Payer

LIGHT_BYTES_PER_TOKEN = 4.5
HEAVY_REASONING_TOKENS = 1000
HEAVY_TOOL_ROUNDS = 3
TOOL_RESULT_TOKENS = 2000
_CHARACTERS = {"name": 20, "quote": 80, "instructions": 900, "justification": 600}  # when heavy; else half


class Rehearsal(Gateway):
    """The two ends of an estimate.

    Light: short answers, no reasoning, a cache that always hits, votes that agree, the shortest search.
    Heavy: long answers after reasoning, no cache, tools in use, votes that differ, the longest search.
    """

    def __init__(self, settings: Settings, store: Store, *, heavy: bool, asked: set[str]) -> None:
        super().__init__(settings, store, Payer("", ""))
        self._heavy = heavy
        self._asked = asked  # shared between the runs of a table or sweep, which share a ledger
        self._warm: set[str] = set()
        self.calls: list[Call] = []

    def forget(self, call_ids: Sequence[str]) -> None:
        """An estimate changes nothing."""

    async def reply(self, request: Request, session: Session) -> ModelResponse:
        if response := self.replay(request, session):
            return response
        question = request.question
        schema = question.shape.sent
        answer = to_json(
            _parallel(schema) if question.stage == "graph" else self._example(schema, "", question.draw)
        )
        session.calls.append(Call(id=request.key, model=question.model, **session.labels(request)))
        if request.key not in self._asked and not request.turns:
            self._asked.add(request.key)
            rounds = HEAVY_TOOL_ROUNDS if self._heavy and question.tools else 0
            self.calls += [self._call(request, session, answer, fetched) for fetched in range(rounds + 1)]
        return ModelResponse([TextPart(answer)])

    def _call(self, request: Request, session: Session, answer: str, fetched: int) -> Call:
        read, cached, written = request.tokens + fetched * TOOL_RESULT_TOKENS, 0, count_tokens(answer)
        if self._heavy:
            written += 0 if self.settings.reasoning == "off" else HEAVY_REASONING_TOKENS
        else:
            read, written = (
                int(request.size / LIGHT_BYTES_PER_TOKEN),
                int(len(answer) / LIGHT_BYTES_PER_TOKEN),
            )
            if request.prefix_key in self._warm:
                cached = max(0, read - count_tokens(request.question.own))
            self._warm.add(request.prefix_key)
        written = min(written, request.max_tokens)
        tokens = {"input_tokens": read, "cached_tokens": cached, "output_tokens": written}
        cost = request.endpoint.prices.cost(read, cached, written)
        return session.calls[-1].model_copy(update=tokens | {"cost_usd": cost})

    def _example(self, schema: Json, key: str, draw: int) -> Any:
        choice = draw if self._heavy else 0
        if options := [schema["const"]] if "const" in schema else schema.get("enum"):
            return options[choice % len(options)]
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            return self._example(branches[0], key, draw)
        kind = schema.get("type", "string")
        match kind if isinstance(kind, str) else kind[0]:
            case "object":
                return {
                    name: self._example(field, name, draw)
                    for name, field in schema.get("properties", {}).items()
                }
            case "array":
                count: int = schema.get("maxItems") or schema.get("minItems") or (3 if self._heavy else 1)
                return [
                    self._example(schema.get("items", {}), key, draw + item) for item in range(min(count, 20))
                ]
            case "integer" | "number":
                return min(schema.get("minimum", 0) + choice, schema.get("maximum", float("inf")))
            case "boolean":
                return choice % 2 == 1 if self._heavy else True
        size = _CHARACTERS.get(key, 400) // (1 if self._heavy else 2)
        return f"{draw} ".ljust(min(size, schema.get("maxLength", size)), "x")


def _parallel(schema: Json) -> Json:
    """Made-up edges would be refused, and the judges behind them go uncounted."""
    *judges, aggregator = schema["properties"]["edges"]["items"]["properties"]["target"]["enum"]
    return {"edges": [{"source": judge, "target": aggregator} for judge in judges]}
