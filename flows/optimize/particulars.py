"""Keep guidelines general, so that they cannot hand a training trace's label to a judge."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from autojudge_flows.optimize.plan import Search

QUOTED_WORDS = 6
SHORTEST_NAME = 4  # characters; a shorter number is as likely a threshold as a name
_SENTENCE = re.compile(r".+?(?:[.!?](?: +|$)|$)", re.MULTILINE)
_BY_POSITION = re.compile(r"\b(?:example|case|trace|mistake|success) ?#?\d", re.IGNORECASE)


def general(text: str, search: Search) -> str:
    """Return the text without the sentences that point at one training task.

    Such a sentence gives a trace's id, or has a passage or an identifier that is found in the traces or
    labels of just one task. What several tasks share, such as an error message, may be quoted.
    """
    # A comment would be missing when the file is read, so that the text would not be the one tested.
    text = "\n".join(re.sub(r"<!-{2,}|-{2,}>", " ", text).splitlines())
    objective = search.spec.plan.objective
    common = _words(f"{objective.taxonomy} {objective.schema.describe()} {search.spec.plan.guidelines}")
    said, phrases = _words(text), set(_phrases(text))
    tasks = defaultdict(set)
    for example in search.splits.train:
        trace = search.spec.trace(example.case)
        assert trace
        names = [example.key[1], trace.task, *_strings(example.label)]
        whole = _words(" ".join([*names, *(step.text for step in trace.steps)]))
        # An id, a task or a label's note may be shorter than a passage. One plain word names nothing.
        short = [name for name in map(_words, names) if len(name.split()) > 2 or _is_identifier(name)]
        for phrase in (*(p for p in phrases if p in whole), *(name for name in short if name in said)):
            tasks[phrase].add(example.task)
    particular = [phrase for phrase, found in tasks.items() if len(found) == 1 and phrase not in common]

    def kept(sentence: re.Match[str]) -> str:
        words = _words(sentence[0])
        return "" if _BY_POSITION.search(words) or any(p in words for p in particular) else sentence[0]

    lines = (line.rstrip() for line in _SENTENCE.sub(kept, text).splitlines())
    return "\n".join(line for line in lines if re.search(r"[^\W\d]", line)).strip()


def _words(text: str) -> str:
    """Return the words in lower case, with a space on both sides of each."""
    return " ".join(["", *re.findall(r"\w+(?:[-./]\w+)*", text.casefold()), ""])


def _phrases(text: str) -> Iterator[str]:
    """Yield the passages and identifiers in each sentence, in the form that `_words` gives."""
    for sentence in _SENTENCE.findall(text):
        words = _words(sentence).split()
        yield from (f" {word} " for word in words if _is_identifier(word))
        for start in range(len(words) - QUOTED_WORDS + 1):
            yield f" {' '.join(words[start : start + QUOTED_WORDS])} "


def _is_identifier(word: str) -> bool:
    word = word.strip()
    return any(map(str.isdigit, word)) and (len(word) >= SHORTEST_NAME or word[0].isalpha())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
