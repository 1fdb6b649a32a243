"""One trace being judged, and the questions that a method can ask about it."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from autojudge.context import View
from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.evidence import TASK, check_evidence
from autojudge.gateway import Question, Session
from autojudge.graph import Graph
from autojudge.methods.brief import Brief
from autojudge.methods.candidates import asks_for, categories, named_step, runners_up, step_fields
from autojudge.plumbing.text import count_tokens, to_json
from autojudge.pool import Pool
from autojudge.records import Evidence, Outcome
from autojudge.schemas.json_schema import Json
from autojudge.schemas.output import OutputSchema, SchemaSource, Shape
from autojudge.schemas.validation import explain
from autojudge.settings import Settings
from autojudge.trace import Trace

# These are asked for around the user's fields, and kept apart from them.
CITED, RUNNERS_UP = "cited_evidence", "runners_up"
SPARE_TOKENS = 200
# A user's limits on a verdict's keys are not meant for ours.
_LIMITS_ON_KEYS = ("propertyNames", "maxProperties")

T = TypeVar("T")


class QuestionOptions(TypedDict, total=False):
    """What one question may change. Each is a field of `Question`."""

    model: str
    temperature: float | Literal["none"]
    stage: str  # names the question in the bill
    judge: str  # names who is asked, in the bill and in errors
    draw: int  # another number asks the same question afresh
    shared: str  # the text that is shown in place of the whole trace
    reused: bool  # whether other questions start alike, so that one goes ahead to fill the provider's cache
    own_schema: Json


async def or_failure(answer: Awaitable[T]) -> T | TraceFailed:
    """Return the answer, or the reason why there is none. An overflow is raised, to get a smaller view."""
    try:
        return await answer
    except ContextOverflow:
        raise
    except TraceFailed as failure:
        return failure


def with_verdict(schema: Json, field: Json) -> Json:
    """Return an object's schema with a last, required field called `verdict`."""
    fields = schema["properties"] | {"verdict": field}
    return schema | {"properties": fields, "required": [*schema["required"], "verdict"]}


@dataclass
class Judging:
    """Lets a method ask models about one trace. Each question follows the taxonomy and the trace."""

    session: Session
    plan: Brief
    view: View
    method_name: str = ""  # the stage of questions that name none
    design: tuple[Pool, Graph] | None = None  # the pool and its graph, once they are written

    @property
    def trace(self) -> Trace:
        return self.view.trace

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    def prompt(self, name: str, /, **values: Any) -> str:
        """Return the run's prompt `NAME.md`, filled in with the values."""
        usual: dict[str, Any] = {"summarized": self.view.mode == "summary", "tools": self.view.tools}
        usual |= {"asks_for": asks_for(self.plan.objective.schema), "runners_up": self._has_runners_up}
        return self.plan.prompts.text(name, **usual | values)

    def shape(self, name: str, /, **values: Any) -> Shape:
        """Return the run's answer shape `NAME.json`, bound to this trace."""
        values = {"categories": categories(self.plan.objective.schema)} | values
        return OutputSchema(self.plan.prompts.shape(name, **values)).bind(self.trace)

    async def ask(self, text: str, schema: SchemaSource | Shape, **options: Unpack[QuestionOptions]) -> Json:
        """Ask a question about the trace, and return an answer that fits the schema, or raise TraceFailed.

        Args:
            text: The question, which is sent after the taxonomy and the trace.
            schema: A JSON Schema, a pydantic model, or prose around an example answer.
            options: The `model`, `temperature`, `stage` or `draw` of this question alone.
        """
        shape = schema if isinstance(schema, Shape) else OutputSchema.of(schema).bind(self.trace)
        question = Question(
            stage=self.method_name,
            model=self.settings.model,
            temperature=self.settings.temperature,
            prompts=self.plan.prompts,
            system=self.plan.system_prompt,
            shared=self.view.text,
            own=text,
            shape=shape,
            tools=self.view.tools,
        )
        return await self.session.ask(replace(question, **options))

    async def verdict(
        self, text: str, *, shape: Shape | None = None, **options: Unpack[QuestionOptions]
    ) -> Outcome:
        """Ask for a verdict in the objective's schema, and return it with its quotations checked.

        Args:
            text: The question, which is sent after the taxonomy and the trace.
            shape: A narrower form of `verdict_shape` to ask for.
            options: As for `ask`.
        """
        shape = shape or self.verdict_shape
        answer = await self.ask(text, shape, **options)
        evidence = check_evidence(answer.pop(self._cited_key, []), self.trace)
        others = answer.pop(RUNNERS_UP, []) if self._has_runners_up else []
        return self._concluded(answer, evidence, check_evidence(others, self.trace))

    async def ask_in_role(
        self, text: str, form: str, *, concludes: bool, **options: Unpack[QuestionOptions]
    ) -> Json:
        """Ask in the shape `FORM.json` plus a `verdict`, which is null unless this role concludes.

        Providers put the shape ahead of the trace, so roles share a cache only if they share a shape.
        """
        if form not in self._role_shapes:
            self._role_shapes[form] = self._shapes_of_roles(form)
        shape, own = self._role_shapes[form][concludes]
        options["own_schema"] = own
        return await self.ask(text, shape, **options)

    def _shapes_of_roles(self, form: str) -> dict[bool, tuple[Shape, Json]]:
        """Return a role's shape and the part of it that the role needs, by whether it concludes."""
        base, verdict = self.shape(form), self.plan.objective.schema.bind(self.trace)

        sent = with_verdict(base.sent, {"anyOf": [verdict.sent, {"type": "null"}]})
        checked = with_verdict(base.checked, verdict.checked)
        concluding = Shape(sent, checked, lambda answer: verdict.rules(answer["verdict"]))
        # A verdict that nobody asked for is left unread, and is no reason to pay again.
        advising = Shape(sent, base.checked | {"properties": base.checked["properties"] | {"verdict": {}}})
        return {
            True: (concluding, with_verdict(base.sent, verdict.sent)),
            False: (advising, with_verdict(base.sent, {"type": "null"})),
        }

    def conclusion(self, answer: Json, others: Sequence[Evidence] = ()) -> Outcome:
        """Return the outcome for the answer of a role that concludes. `others` can be runners-up too."""
        candidates = check_evidence(answer["candidates"], self.trace)
        step = named_step(self.plan.objective.schema, answer["verdict"])
        backing = [c for c in candidates if step is None or str(c.step) in (step, TASK)]
        return self._concluded(answer["verdict"], backing, [*candidates, *others])

    def _concluded(self, verdict: Json, evidence: list[Evidence], others: Sequence[Evidence]) -> Outcome:
        close = runners_up(named_step(self.plan.objective.schema, verdict), others)
        return Outcome(
            status="ok", verdict=verdict, evidence=evidence, runners_up=close, context=self.view.mode
        )

    def outcome(self, verdict: Json) -> Outcome:
        """Return the outcome for a verdict that a method put together itself, if it fits the schema."""
        if problems := self.plan.objective.schema.bind(self.trace).problems(verdict):
            raise TraceFailed(f"{self.method_name}: {explain(problems)}", "invalid_answer")
        return Outcome(status="ok", verdict=verdict, context=self.view.mode)

    @cached_property
    def verdict_shape(self) -> Shape:
        """Return the shape that `verdict` asks for by default."""
        return self.cited_shape(runners_up=self._has_runners_up)

    def cited_shape(self, *, runners_up: bool) -> Shape:
        """Return the objective's schema, bound to this trace, with fields for quotations around it."""
        verdict, cited = self.plan.objective.schema.bind(self.trace), self.shape("evidence")
        key, after = self._cited_key, [RUNNERS_UP] if runners_up else []

        def fields(verdict: Json, cited: Json) -> Json:
            return {"properties": {key: cited} | verdict["properties"] | dict.fromkeys(after, cited)}

        sent = {keyword: rule for keyword, rule in verdict.sent.items() if keyword not in _LIMITS_ON_KEYS}
        required = verdict.sent.get("required", [])
        return Shape(
            sent=sent | fields(verdict.sent, cited.sent) | {"required": [key, *required, *after]},
            # A sound verdict is not worth paying for again just because it cites nothing.
            checked={"type": "object", "required": required} | fields(verdict.checked, cited.checked),
            rules=lambda answer: verdict.problems(
                {k: v for k, v in answer.items() if k not in (key, *after)}
            ),
        )

    @cached_property
    def _cited_key(self) -> str:
        """Return the name of the field for quotations, which is none of the user's own."""
        key = CITED
        while key in self.plan.objective.schema.fields:
            key += "_"
        return key

    @cached_property
    def _has_runners_up(self) -> bool:
        schema = self.plan.objective.schema
        return len(step_fields(schema)) == 1 and RUNNERS_UP not in schema.fields

    @cached_property
    def _role_shapes(self) -> dict[str, dict[bool, tuple[Shape, Json]]]:
        return {}

    def tokens_left(self, model: str) -> int | None:
        """Return how many tokens a role's own text may take, or None if the model's window is unknown."""
        if not (window := self.session.window([model])):
            return None
        shapes = [self.shape("judge").sent, self.verdict_shape.sent, [t.parameters for t in self.view.tools]]
        taken = count_tokens(self.plan.system_prompt + self.view.text + to_json(shapes))
        return window - self.session.max_tokens(window) - taken - SPARE_TOKENS
