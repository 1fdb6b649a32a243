"""One trace being judged, and the questions that a method can ask about it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from autojudge.context import View
from autojudge.errors import TraceFailed
from autojudge.evidence import check_evidence
from autojudge.gateway import Question, Session
from autojudge.records import Outcome
from autojudge.schemas.json_schema import Json
from autojudge.schemas.output import OutputSchema, SchemaSource, Shape
from autojudge.settings import Settings
from autojudge.trace import Trace

if TYPE_CHECKING:
    from autojudge.methods.plan import Plan

CITED = "cited_evidence"  # Asked for ahead of the user's fields, and kept apart from them.


def system_prompt(plan: "Plan") -> str:
    """Return the system prompt that all of a plan's questions about traces start with."""
    objective = plan.objective
    return plan.prompts.text("system", taxonomy=objective.taxonomy, schema=objective.schema.describe())


@dataclass(frozen=True)
class Judging:
    """Lets a method ask models about one trace. Each question follows the taxonomy and the trace."""

    session: Session
    plan: "Plan"
    view: View

    @property
    def trace(self) -> Trace:
        return self.view.trace

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    def prompt(self, name: str, /, **values: Any) -> str:
        """Return the run's prompt `NAME.md`, filled in with the values."""
        about_view = {"summarized": self.view.mode == "summary", "tools": self.view.tools}
        return self.plan.prompts.text(name, **about_view | values)

    def shape(self, name: str, /, **values: Any) -> Shape:
        """Return the run's answer shape `NAME.json`, bound to this trace."""
        return OutputSchema(self.plan.prompts.shape(name, **values)).bind(self.trace)

    async def ask(self, text: str, schema: SchemaSource | Shape, **options: Any) -> Json:
        """Ask a question, and return an answer that fits the schema. `options` are fields of a Question."""
        shape = schema if isinstance(schema, Shape) else OutputSchema.of(schema).bind(self.trace)
        question = Question(
            stage=self.plan.method.name,
            model=self.settings.model,
            temperature=self.settings.temperature,
            prompts=self.plan.prompts,
            system=self._system,
            shared=self.view.text,
            own=text,
            shape=shape,
            tools=self.view.tools,
        )
        return await self.session.ask(replace(question, **options))

    async def verdict(self, text: str, *, shape: Shape | None = None, **options: Any) -> Outcome:
        """Ask for a verdict in the objective's schema, and return it with its quotations checked."""
        answer = await self.ask(text, shape or self.verdict_shape, **options)
        evidence = check_evidence(answer.pop(CITED, []), self.trace)
        return Outcome(status="ok", verdict=answer, evidence=evidence, context=self.view.mode)

    def outcome(self, verdict: Json) -> Outcome:
        """Return the outcome for a verdict that a method put together itself, if it fits the schema."""
        if problems := self.plan.objective.schema.bind(self.trace).problems(verdict):
            raise TraceFailed(f"{self.plan.method.name}: {'; '.join(problems)}", "invalid_answer")
        return Outcome(status="ok", verdict=verdict, context=self.view.mode)

    @cached_property
    def verdict_shape(self) -> Shape:
        """Return the objective's schema, bound to this trace, with a field for quotations in front."""
        verdict = self.plan.objective.schema.bind(self.trace)
        cited = self.shape("evidence")

        def citing(verdict: Json, cited: Json) -> Json:
            return verdict | {"properties": {CITED: cited} | verdict["properties"]}

        # A sound verdict is not worth paying for again just because it cites nothing.
        return Shape(
            sent=citing(verdict.sent, cited.sent) | {"required": [CITED, *verdict.sent.get("required", [])]},
            checked=citing(verdict.checked, cited.checked),
            rules=lambda answer: verdict.rules({key: value for key, value in answer.items() if key != CITED}),
        )

    @cached_property
    def _system(self) -> str:
        return system_prompt(self.plan)
