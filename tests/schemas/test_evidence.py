import json
import random
import unicodedata

import pytest

from autojudge import Step, Trace
from autojudge.evidence import check_evidence, locate
from tests.examples import TRACE

DECOMPOSED = unicodedata.normalize("NFD", "résumé.txt est supprimé")


@pytest.mark.parametrize(
    ("quote", "before", "found", "after"),
    [
        ("times 3 is 41", "17 ", "times 3\nis 41", "."),
        ('"...is 41."', "3 ", "is 41.", ""),
        ("it is 41.", "So ", "it is 41", ", I think"),
        ("is 41", "is 410, or it ", "is 41", ""),
        ("I can't refund this", "", "I can’t refund this", " order."),
        ("résumé.txt est supprimé", "Le ", DECOMPOSED, " hier"),
        ('was "green" - all passed', "It ", "was “green” – all passed", ""),
        ("green - all passed", "", "green—all passed", ""),
        ("「合計は120円です」", "", "合計は１２０円です", "。"),
        ("Result: all of run.py passed", "## **", "Result:** _all_ of `run.py` passed", ""),
        ("**all** tests pass", "", "all tests pass", ""),
        ("see the docs now", "", "see [the docs](https://example.com/a) now", ""),
        ("Steps: load it plot it", "", "Steps:\n- load it\n- plot it", ""),
        ("I ran [...] and it failed", "I ran off. ", "I ran the whole suite and it failed", "."),
        ("wait... what now", "", "wait… what now", ""),
        ("明天小雨", '{"a": "', r"\u660e\u5929\u5c0f\u96e8", r'\uff0c"}'),
        (r"\u660e\u5929\u5c0f\u96e8", "说", "明天小雨", "了"),
        ('said "hi"\nand left 😀', r"x\n", r"said \"hi\"\nand left \ud83d\ude00", ""),
        (r"C:\new\file", "", r"C:\\new\\file", ""),
        ("bob,4,1", "", "bob,4,1", ",5"),
        ("42", "", "42", "\n"),
    ],
)
def test_a_true_quotation_is_found_at_its_exact_place(quote, before, found, after):
    assert locate(quote, before + found + after) == (len(before), len(before + found))


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        *((quote, "a the 17 times 3 is 41.") for quote in ("", " … ", "a", "the", '"the"', "is 51", "IS 41")),
        *(
            ("it is 41", f"it is {number}")
            for number in ("410", "41.5", "41,000", "41,5", "-41", "4*1", "41²")
        ),
        *(("41 boxes", f"{number} boxes") for number in ("141", "0.41", "-41", "−41", "2,41", ".41")),
        ("it is 22", "it is 2²"),
        ("correct answer", "an incorrect answer"),
        ("Yes, I can", "Yes, I can’t"),
        ("I can't refund it.", "I can refund it."),
        ("I did ... delete it", "I did not delete it"),
        ("it failed ... I ran it", "I ran it and it failed"),
        ("气温是十", "气温是十二度"),
        ("at the caf", r"at the caf\u00e9"),
        ("ab " * 500 + "a", "ab " * 5000),
    ],
    ids=lambda value: value[:20],
)
def test_what_the_text_does_not_say_is_not_found(quote, text):
    assert locate(quote, text) is None


def test_a_changed_word_or_number_never_verifies():
    chance = random.Random(0)
    words = ["41", "3.14", "1,200", "-7", "can't", "café", "passed", "never", "run_id", "0.5", "Ünit", "9001"]
    styles = ["{}", "**{}**", "`{}`"]
    for _ in range(300):
        said = chance.sample(words, 8)
        text = chance.choice([" ", "\n", "\u00a0 "]).join(chance.choice(styles).format(w) for w in said)
        text = unicodedata.normalize(chance.choice(["NFC", "NFD"]), text.replace("'", "’"))
        text = chance.choice([str, json.dumps])(text)
        quoted = said[(start := chance.randrange(5)) : start + 3]
        assert locate(" ".join(quoted), text), text
        word = quoted[at := chance.randrange(3)]
        cut = chance.randrange(len(word))
        quoted[at] = chance.choice([word[1:], word[:-1], word + "0", word[:cut] + "8" + word[cut + 1 :]])
        assert locate(" ".join(quoted), text) is None, (quoted, text)


@pytest.mark.parametrize("cited", ["task", 1])
def test_a_quotation_from_the_task_is_placed_there(cited):
    [evidence] = check_evidence([{"step": cited, "quote": "What is 17"}], TRACE)
    assert (evidence.step, evidence.verified, evidence.start, evidence.end) == ("task", True, 0, 10)


def test_a_step_named_task_is_not_confused_with_the_task():
    trace = Trace("Count the boxes.", [Step("task", "A", "There are nine.")])
    cited = [{"step": "task", "quote": quote} for quote in ("are nine", "Count the")]
    assert [(e.verified, e.start) for e in check_evidence(cited, trace)] == [(True, 6), (False, None)]


def test_the_reported_quotations_hold(shared):
    folder = shared / "cases/reported"
    steps = json.loads((folder / "typographic-quotations.json").read_bytes())["steps"]
    for case in json.loads((folder / "expected.json").read_bytes())["typographic-quotations.json"][
        "quotations"
    ]:
        assert bool(locate(case["quote"], steps[case["step"]]["text"])) == case["verified"]
