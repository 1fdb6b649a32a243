"""One trace before its judges: the questions that every method is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from autojudge.context import View
from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.evidence import EVIDENCE, check_evidence
from autojudge.gateway import Question, Session
from autojudge.objective import Objective
from autojudge.plumbing.text import fence, to_json
from autojudge.pool import Judge
from autojudge.prompts import prompt
from autojudge.records import Finding, Outcome
from autojudge.schemas.json_schema import Json, record
from autojudge.schemas.output import OutputSchema, Shape

CITED = "cited_evidence"  # Asked for ahead of the user's fields, and kept apart from them.

_FINDING = OutputSchema(
    record(
        evidence=EVIDENCE,
        justification={"type": "string"},
        score={"type": "string", "enum": ["ideal", "fair", "poor"]},
    )
)


def system_prompt(objective: Objective) -> str:
    return prompt("system", taxonomy=objective.taxonomy, schema=objective.schema.describe())


@dataclass(frozen=True)
class Hearing:
    session: Session
    objective: Objective
    view: View

    def question(
        self, template: str, stage: str, shape: Shape, *, tools: bool = True, **values: Any
    ) -> Question:
        """A question about the whole view, for the run's judge model."""
        offered = self.view.tools if tools else ()
        return Question(
            stage=stage,
            model=self.session.settings.model,
            temperature=self.session.settings.temperature,
            system=self._system,
            shared=self.view.text,
            own=prompt(template, summarized=self.view.mode == "summary", tools=offered, **values),
            shape=shape,
            tools=offered,
        )

    async def finding(self, judge: Judge, earlier: Sequence[Finding], *, reused: bool) -> Finding:
        """A judge that fails gives a finding that says so."""
        values: dict[str, Any] = {
            "name": judge.name,
            "instructions": judge.instructions,
            "findings": earlier and show(earlier),
        }
        question = self.question("judge", "judge", self._finding_shape, **values)
        finding = Finding(judge=judge.name, instructions=judge.instructions)
        try:
            answer = await self.session.ask(
                replace(question, judge=judge.name, model=judge.model or question.model, reused=reused)
            )
        except ContextOverflow:
            raise
        except TraceFailed as failure:
            return finding.model_copy(update={"error": str(failure), "cause": failure.cause})
        return finding.model_copy(
            update=answer | {"evidence": check_evidence(answer["evidence"], self.view.trace)}
        )

    async def verdict(self, question: Question) -> Outcome:
        """The answer to a question whose shape is `verdict_shape`."""
        answer = await self.session.ask(question)
        evidence = check_evidence(answer.pop(CITED, []), self.view.trace)
        return Outcome(status="ok", verdict=answer, evidence=evidence, context=self.view.mode)

    def verdict_shape(self) -> Shape:
        verdict = self.objective.schema.bind(self.view.trace)
        finding = self._finding_shape

        def citing(verdict: Json, finding: Json) -> Json:
            return verdict | {
                "properties": {CITED: finding["properties"]["evidence"]} | verdict["properties"]
            }

        # A sound verdict is not worth paying for again just because it cites nothing.
        return Shape(
            sent=citing(verdict.sent, finding.sent)
            | {"required": [CITED, *verdict.sent.get("required", [])]},
            checked=citing(verdict.checked, finding.checked),
            rules=lambda answer: verdict.rules({key: value for key, value in answer.items() if key != CITED}),
        )

    @cached_property
    def _system(self) -> str:
        return system_prompt(self.objective)

    @cached_property
    def _finding_shape(self) -> Shape:
        return _FINDING.bind(self.view.trace)


def show(findings: Sequence[Finding]) -> str:
    """Fenced like the trace, since they quote it."""
    return fence("FINDINGS", [(f"{f.judge} | {f.score or 'failed'}", _body(f)) for f in findings])


def _body(finding: Finding) -> str:
    if finding.justification is None:
        return "This judge gave no finding."
    quotes = [
        f"step {e.step}{'' if e.verified else ' UNVERIFIED'}: {to_json(e.quote)}" for e in finding.evidence
    ]
    return "\n".join([*quotes, finding.justification])
