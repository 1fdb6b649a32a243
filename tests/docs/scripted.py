"""The answers in the worked example and the screenshot. They are written here; no model gave them."""

# Each judge's instructions, score, justification, and the step and words that it quotes.
JUDGES = {
    "task_coverage": (
        "List what the task asks for, and find the first step that drops or changes any of it.",
        "poor",
        "The task has 22 people: 18 guests and 4 staff. Step 2 counts only the guests.",
        (2, "There are 18 guests, so we need 18 boxes"),
    ),
    "arithmetic": (
        "Redo every calculation from the figures that the step itself uses.",
        "ideal",
        "The sums are right for 18 boxes, and the prices are those that the Researcher found.",
        (1, "boxed lunch, $12 each; delivery, a flat $15"),
    ),
    "review_quality": (
        "Say whether each check tested the answer against the task, or only against itself.",
        "fair",
        "The Reviewer checked the sums and the prices, but not the number of people.",
        (3, "I redid the sums."),
    ),
}
VERDICT = {
    "cited_evidence": [{"step": 2, "quote": "There are 18 guests, so we need 18 boxes"}],
    "reason": "The Calculator left out the 4 staff, so the order is 4 boxes and $48 short.",
    "agent": "Calculator",
    "step": 2,
}


def script(request):
    if request.stage == "pool":
        judges = [{"name": name, "instructions": judge[0]} for name, judge in JUDGES.items()]
        return {
            "judges": judges,
            "aggregator_instructions": "Prefer the earliest error that was not repaired.",
        }
    if "boxed lunches" not in request.prompt:
        return None
    if request.stage == "verdict":
        return VERDICT
    _, score, justification, (step, quote) = next(j for j in JUDGES.values() if j[0] in request.prompt)
    return {"evidence": [{"step": step, "quote": quote}], "justification": justification, "score": score}
