"""Show the proposer an attempt: the trace, the findings, the verdict and the label."""

from collections.abc import Collection

from autojudge.plumbing.text import Section, count_tokens, fence, head, to_json
from autojudge.trace import Trace
from autojudge_benchmarks.base import Scorer
from autojudge_flows.optimize.scoring import Attempt

SHORTEST_STEP = 60  # tokens


def excerpt(attempt: Attempt, trace: Trace, scorer: Scorer, tokens: int) -> str:
    """Return the attempt as fenced text of about so many tokens at most. It leaves out the trace's id."""
    outcome, label = attempt.worst, attempt.example.label
    findings = "\n".join(f"{f.judge} ({f.score}): {f.justification}" for f in outcome.findings if not f.error)
    verdict = to_json(outcome.verdict) if outcome.verdict is not None else "(the judge gave none)"
    parts = {"task": trace.task, "findings": findings, "verdict": verdict, "label": to_json(label)}
    task, *judging = [
        (name, _cut(text, tokens // 8)) for name, text in parts.items() if text or name == "task"
    ]
    room = tokens - sum(count_tokens(text) for _, text in (task, *judging))
    named = [*scorer.labelled_steps(label), *(item.step for item in outcome.evidence)]
    steps = _steps(trace, {str(step) for step in named}, room)
    return fence("MISTAKE" if attempt.score < 1 else "SUCCESS", [task, *steps, *judging])


def _steps(trace: Trace, named: Collection[str], room: int) -> list[Section]:
    """Return all the steps if they fit, or else the start of those nearest to the named ones and the end."""
    steps = [(step.heading, step.text) for step in trace.steps]
    if sum(map(_size, steps)) <= room:
        return steps
    central = {at for at, step in enumerate(trace.steps) if str(step.id) in named} | {len(steps) - 1}
    kept: dict[int, Section] = {}
    left = room
    for at in sorted(range(len(steps)), key=lambda at: min(abs(at - centre) for centre in central)):
        share = room // 2 // len(central) if at in central else left // (len(steps) - len(kept))
        section = steps[at][0], _cut(steps[at][1], max(SHORTEST_STEP, share))
        if (left := left - _size(section)) < 0:
            break
        kept[at] = section
    note = [("note", f"{len(steps) - len(kept)} steps are left out.")] * (len(kept) < len(steps))
    return [*(kept[at] for at in sorted(kept)), *note]


def _size(section: Section) -> int:
    return count_tokens(" ".join(section)) + 4  # The brackets and the fence's mark take the rest.


def _cut(text: str, tokens: int) -> str:
    start = head(text, tokens)
    return text if start == text else f"{start} [{len(text) - len(start):,} characters are left out]"
