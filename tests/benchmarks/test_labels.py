import json

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autojudge.errors import InputError
from autojudge.objective import Objective
from autojudge.trace import Step, Trace
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.reading.labels import label_problems, read_labels
from autojudge_benchmarks.scorers.fields import field_scorer
from autojudge_benchmarks.stats.scoring import score
from tests.benchmarks.predicting import write_lines

STEP = {"type": "integer", "x-autojudge": "step"}
FIELDS = {
    "reason": {"type": "string"},
    "solved": {"type": "boolean"},
    "step": {"anyOf": [STEP, {"type": "null"}]},
    "grade": {"enum": ["ideal", "poor"]},
    "tags": {"type": "array", "items": {"type": "string"}},
    "weight": {"type": "number"},
    "errors": {"type": "array", "items": {"type": "object", "properties": {"at": STEP}}},
}
OBJECTIVE = Objective.of("Judge it.", {"type": "object", "properties": FIELDS})
CSV = 'trace_id,solved,step,grade,tags,weight\n007,true,3,ideal,"slow,rude",0.5\n7,false,,poor,[],\n8,,,,,\n'
LABELS = {
    "007": {"solved": True, "step": 3, "grade": "ideal", "tags": ["slow", "rude"], "weight": 0.5},
    "7": {"solved": False, "grade": "poor", "tags": []},
}


def read(folder, text):
    (folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_labels(folder / "labels.csv", OBJECTIVE.schema)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "My labels\n\n" + CSV + "\n,,,,,\n",
        CSV + CSV,
        CSV.replace("0.5", "5E-01").replace(",3,", ",3E+00,"),
        "sep=;\nTrace ID;Solved;Step;Grade;Tags;Weight;By\n"
        "007;YES;3,0;Ideal ;slow, rude;0,5;me\n7;0;;poor;[]\n",
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    assert read(tmp_path, text) == LABELS


def test_json_lines_flat_or_wrapped(tmp_path):
    lines = [{"trace_id": "007", **LABELS["007"]}, {"trace_id": 7, "verdict": LABELS["7"] | {"weight": None}}]
    path = write_lines(tmp_path / "labels.jsonl", [*lines, {"trace_id": "9", "step": None}])
    assert read_labels(path, OBJECTIVE.schema) == LABELS | {"9": {"step": None}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,solved\n1,yes", "no header row with trace_id"),
        ("trace_id,other\n1,yes", "no labels; .* solved, step"),
        ("trace_id,slved,step\n1,yes,2", "no field is called 'slved'; rename that column 'solved'"),
        (
            'trace_id,solved,reason\nt0,yes,"5 inch\nt1,no,x\nt2,no,7 inch"\n',
            "line 2: an open quotation mark",
        ),
        ('trace_id,solved,reason\nt0,yes,"5 inch\nt1,no,"x"\n', "line 2: an open quotation mark"),
        ("trace_id,solved\n1,maybe", "line 2: solved: expected true or false, not 'maybe'"),
        ("trace_id,grade\n1,fair", "expected one of ideal, poor"),
        ('trace_id,weight\n1,"1,234"', "expected a number"),
        ("trace_id,step\n1,1.000", "expected a whole number"),
        ("trace_id,tags\n1,slow,rude", "line 2: more cells than columns"),
        ('trace_id,tags\n1,"slow\n2,rude', "line 2: a quotation mark is never closed"),
        ("trace_id,solved\n1,yes\n1,no", "line 3: trace '1' already has another label"),
        ("trace_id,solved\n,yes", "line 2: a label needs a trace_id"),
        ("trace_id,solved,Solved\n1,yes,no", "more than one column is called solved"),
        ("trace_id,solved\n1,yes".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_doubtful_labels_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        read(tmp_path, text)


def test_each_field_is_scored_on_the_traces_that_have_its_label():
    labels = {
        "a": {
            "reason": "mine",
            "solved": True,
            "step": 3,
            "tags": ["slow", "rude\u0301"],
            "errors": [{"at": 1}],
        },
        "b": {"solved": True, "tags": ["slow"]},
        "c": {"solved": False, "step": None},
    }
    verdicts = {
        "a": {"solved": True, "step": 3, "tags": ["Rudé", "slow"], "errors": [{"at": 1, "kind": "x"}]},
        "b": {"solved": False, "step": 0, "tags": ["wrong"]},
        "c": None,
    }
    scorer = field_scorer(OBJECTIVE.schema, labels.values())
    rows = [Judged("all", name, labels[name], verdicts[name]) for name in labels]
    figures = {figure.metric: figure for figure in score(scorer, rows)}
    assert {name: (figures[name].value, figures[name].n) for name in scorer.headline} == {
        "solved_accuracy": (1 / 3, 3),
        "step_accuracy": (1 / 2, 2),
        "tags_f1": (2 / 3, 2),
        "errors_f1": (1, 1),
    }
    assert (figures["solved_accuracy"].baseline, figures["tags_recall"].baseline) == (2 / 3, 1)
    assert [scorer.is_right(row) for row in rows] == [True, False, False]


def test_without_labels_verdicts_can_still_be_compared():
    scorer = field_scorer(OBJECTIVE.schema)
    assert (scorer.headline, score(scorer, [])) == ((), [])
    assert scorer.scored_part({"reason": "a", "solved": True}) == scorer.scored_part(
        {"reason": "b", "solved": True}
    )
    assert scorer.scored_part({"solved": True}) != scorer.scored_part({"solved": False})


def test_missing_values_are_no_labels_unless_the_field_lists_them(tmp_path):
    assert read(tmp_path, CSV.replace("8,,,,,", "8,NA,NaN,<NA>,NA,nan")) == LABELS
    lines = write_lines(tmp_path / "l.jsonl", [{"trace_id": "a", "solved": True, "weight": float("nan")}])
    assert read_labels(lines, OBJECTIVE.schema) == {"a": {"solved": True}}
    region = Objective.of("Say where.", {"type": "object", "properties": {"region": {"enum": ["EU", "NA"]}}})
    (tmp_path / "r.csv").write_text("trace_id,region\na,NA\nb,NaN\n")
    assert read_labels(tmp_path / "r.csv", region.schema) == {"a": {"region": "NA"}}


def test_a_note_may_span_lines_and_unscored_columns_are_named(tmp_path):
    (path := tmp_path / "l.csv").write_text(
        'trace_id,solved,reason,by\na,yes,"One.\nTwo, three, four, five.",me\n'
    )
    notes = []
    assert read_labels(path, OBJECTIVE.schema, notes.append)["a"]["solved"] is True
    assert [note.rpartition(": ")[2] for note in notes] == ["by.", "reason."]


def test_a_workbook_a_table_and_an_array_give_the_same_labels(tmp_path):
    records = [{"trace_id": key} | label for key, label in LABELS.items()]
    (tmp_path / "l.json").write_text(json.dumps(records, indent=2))
    pl.DataFrame(records).write_parquet(tmp_path / "l.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Labels")
    sheet.append(["Trace ID", "Solved", "Step", "Grade", "Tags", "Weight"])
    sheet.append(["007", True, 3.0, "ideal", "slow, rude", 0.5])
    sheet.append([7, "no", "#N/A", "poor", "[]"])
    book.save(tmp_path / "l.xlsx")
    for name in ("l.json", "l.parquet", "l.xlsx"):
        assert read_labels(tmp_path / name, OBJECTIVE.schema) == LABELS
    sheet["B3"] = "=1=2"
    book.save(tmp_path / "l.xlsx")
    with pytest.raises(InputError, match="sheet Labels: the formula in B3 has no stored result"):
        read_labels(tmp_path / "l.xlsx", OBJECTIVE.schema)
    (tmp_path / "l.xlsx").write_text(CSV)
    with pytest.raises(InputError, match="not a readable XLSX workbook"):
        read_labels(tmp_path / "l.xlsx", OBJECTIVE.schema)


def test_a_step_that_the_trace_lacks_is_named():
    trace = Trace("Help.", [Step(0, "a", "Hi."), Step(1, "b", "Bye.")], "t")
    assert label_problems({"step": 1, "errors": [{"at": 0}]}, trace, OBJECTIVE.schema) == []
    assert label_problems({"step": None, "errors": [{"at": 2}]}, trace, OBJECTIVE.schema) == [
        "trace 't' has no step 2; its steps run from 0 to 1"
    ]


@given(st.data())
def test_a_damaged_file_never_changes_a_label_in_silence(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("labels")
    columns = data.draw(st.permutations(["trace_id", "solved", "grade", "reason"]))
    clean = [
        {
            "trace_id": f"t{n}",
            "solved": ("yes", "no")[n % 2],
            "grade": ("ideal", "poor")[n // 3],
            "reason": "5 inch",
        }
        for n in range(5)
    ]
    table = [list(columns), *([row[name] for name in columns] for row in clean)]
    for _ in range(data.draw(st.integers(1, 3))):
        row, at = data.draw(st.integers(0, 5)), data.draw(st.integers(0, 3))
        if row and columns[at] == "trace_id":
            at = columns.index("reason")
        cell = table[row][at]
        table[row][at] = data.draw(
            st.sampled_from([f'"{cell}', f'{cell}"', f'"{cell}"', cell[1:], f" {cell.upper()}"])
        )
    delimiter, end = data.draw(st.sampled_from(",;\t")), data.draw(st.sampled_from(["\n", "\r\n"]))
    try:
        found = read(folder, end.join(delimiter.join(row) for row in table))
    except InputError:
        return
    assert {key: (label["solved"], label["grade"]) for key, label in found.items()} == {
        row["trace_id"]: (row["solved"] == "yes", row["grade"]) for row in clean
    }
