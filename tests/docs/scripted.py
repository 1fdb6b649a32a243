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
REASONS = {
    2: "The 4 staff are left out.",
    3: "The check repeats the sums, and does not look at the task.",
}
VERDICT = {
    "reason": "The Calculator left out the 4 staff, so the order is 4 boxes and $48 short.",
    "agent": "Calculator",
    "step": 2,
}


def candidate(step):
    quote = next(quote for *_, (quoted, quote) in JUDGES.values() if quoted == step)
    return {"step": step, "quote": quote, "reason": REASONS[step]}


def script(request):
    if request.stage == "pool":
        return {"judges": [{"name": name, "instructions": judge[0]} for name, judge in JUDGES.items()]}
    if "boxed lunches" not in request.prompt:
        return None
    if request.stage == "verdict":
        answer = "The count went wrong at step 2, and step 3 only let it pass."
        return {
            "candidates": [candidate(2), candidate(3)],
            "answer": answer,
            "score": "poor",
            "verdict": VERDICT,
        }
    _, score, answer, (step, _) = next(j for j in JUDGES.values() if j[0] in request.prompt)
    return {
        "candidates": [] if score == "ideal" else [candidate(step)],
        "answer": answer,
        "score": score,
        "verdict": None,
    }
