import base64
import io
import json
import shutil

import pytest
from PIL import Image

import autojudge
from autojudge import BudgetReached, InputError, Step, Trace
from tests.stand_in import PRICE, Use
from tests.workspace.scripts import (
    MODEL,
    QUOTED,
    images_in,
    playing,
    read,
    requirement_of,
    says,
    snapshot,
    write,
)

TRAJECTORY = Trace("Fit a model.", [Step(0, "agent", "I fitted a forest."), Step(1, "agent", "All done.")])
WEIGHTS = b"\x80\x04\0\0weights"


def verdicts(result):
    return [row["verdict"] for row in result["requirements"]]


def test_each_requirement_has_its_own_judge_after_a_shared_start(server, verify):
    server.script = playing(
        {1: [read("src/model.py"), says("met", QUOTED)], 2: [says("not_met")], 3: [says("unverified")]}
    )
    result = verify(["An SVR is fitted.", "There is a plot.", "It is fast."])
    assert verdicts(result) == ["met", "not_met", "unverified"]
    assert (result["pass_rate"], result["coverage"], result["all_met"]) == (1 / 3, 2 / 3, False)
    [evidence] = result["requirements"][0]["evidence"]
    assert (evidence["file"], evidence["line"], evidence["verified"]) == ("src/model.py", 6, True)
    assert result.cost == pytest.approx(server.bill)
    firsts = [request for request in server.requests if not request.tool_results]
    assert len({request.text.partition("Judge this requirement")[0] for request in firsts}) == 1
    assert [request.prompt.count("Requirement ") for request in firsts] == [1, 1, 1]
    [shown] = next(request.tool_results for request in server.requests if request.tool_results)
    assert shown.startswith("BEGIN CONTENT #")


@pytest.mark.parametrize(
    ("evidence", "missing"),
    [
        ([], "no file was cited"),
        ([("src/model.py", "RandomForest()")], "src/model.py: the quotation is not in the file"),
        ([QUOTED, ("src/model.py", "cross_val_score")], "the quotation is not in the file"),
        ([QUOTED, ("src/train.py", "")], "src/train.py: there is no such file"),
        ([("results/score.txt", QUOTED[1])], "the quotation is not in the file"),
        ([("src/model.py", " ")], "nothing was quoted"),
        ([("src/model.py", "e")], "too short"),
        ([("src/model.py", "import")], "too short"),
        ([(".env", "")], "does not name it"),
        ([("src", "")], "it is a folder"),
        ([("../outside.txt", "outside")], "stay inside"),
        ([(".env", "A=1")], "withheld"),
        ([("table.csv", "⟦2 rows, any header included⟧")], "only a note"),
        ([("plot.png", "")], "the image was not opened"),
        ([("cache.bin", "")], "does not name it"),
        ([("models/empty.pkl", "")], "the file is empty"),
        ([("models/svr.pkl", "weights")], "the quotation is not in the file"),
    ],
)
def test_met_does_not_stand_without_checked_evidence(server, verify, workspace, evidence, missing):
    files = {".env": "A=1", "table.csv": "a\n1\n", "../outside.txt": "outside", "models/empty.pkl": ""}
    write(workspace, files | dict.fromkeys(("cache.bin", "models/svr.pkl"), WEIGHTS))
    Image.new("RGB", (9, 9)).save(workspace / "plot.png")
    server.script = playing([says("met", *evidence)])
    [row] = verify(["An SVR is fitted, and saved in `models/`."])["requirements"]
    assert row["verdict"] == "unverified"
    assert missing in row["reason"]


def test_a_binary_file_is_evidence_for_the_requirement_that_names_it(server, verify, workspace):
    write(workspace, {"models/saved/svr.pkl": WEIGHTS})
    server.script = playing([says("met", ("models/saved/svr.pkl", ""))])
    places = [
        "as `svr.pkl`.",
        "in models/saved.",
        "under `models/`",
        "as models/saved/other.pkl",
        "as old_svr.pkl",
    ]
    assert verdicts(verify([f"It is saved {place}" for place in places])) == ["met"] * 3 + ["unverified"] * 2


def test_met_needs_every_path_that_the_requirement_names(server, verify):
    absent = [
        "A model is trained in `src/train.py`.",
        "Rows without labels are removed in src/clean.py.",
        "It is in `src/model.py`, with plots in `results/figures/`.",
        "There is a README.md.",
        "Plots are saved as `results/*.png`.",
    ]
    others = [
        "It is in `model.py`, and scored in `./results/` as `*.txt`.",
        "It is in `src/svr.py` or `src/model.py`.",
        "There is no `debug.log` or `tmp/`, and `old.py` is removed.",
        "It uses `google/flan-t5`, Node.js, `np.log` and/or https://example.com/a.csv, at `/api/run`.",
        "It reads a table (e.g. `data/a.csv`), and writes `out/<name>.csv`.",
    ]
    server.script = playing([says("met", QUOTED)])
    result = verify(absent + others)
    assert verdicts(result) == ["unverified"] * 5 + ["met"] * 5
    assert "Missing: src/train.py, which the requirement names" in result["requirements"][0]["reason"]


def test_a_withheld_file_is_evidence_that_it_exists(server, verify, workspace):
    write(workspace, {".env.example": "API_KEY=\n", ".ssh/config": ""})
    cited = {1: (".env.example", ""), 2: (".env.example", "API_KEY="), 3: (".ssh/made_up", "")}
    server.script = playing({key: [says("met", evidence)] for key, evidence in cited.items()})
    needs = ["There is a `.env.example`.", "`.env.example` lists the key.", "There is `.ssh/made_up`."]
    assert verdicts(verify(needs)) == ["met", "unverified", "unverified"]


@pytest.mark.parametrize("route", ["server", "openrouter"])
def test_an_image_reaches_the_wire_and_counts_for_the_judge_that_opened_it(
    server, verify, workspace, monkeypatch, route
):
    Image.new("RGB", (40, 30), "red").save(workspace / "plot.png")
    met = says("met", ("plot.png", ""))
    server.script = playing({1: [read("plot.png"), met], 2: [met]})
    monkeypatch.setenv("OPENROUTER_API_KEY", "not-a-real-key")
    monkeypatch.setenv("OPENROUTER_BASE_URL", server.url)
    settings = {"model": "google/gemini-3.5-flash-lite", "base_url": None} if route == "openrouter" else {}
    for _ in range(2):
        assert verdicts(verify(["It is red.", "It is wide."], **settings)) == ["met", "unverified"]
    assert len(server.requests) == 3
    [url] = [url for request in server.requests for url in images_in(request)]
    picture = Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,"))))
    assert (picture.size, picture.getpixel((0, 0))) == ((40, 30), (255, 0, 0))


def test_the_trajectory_is_never_enough_even_from_inside_the_workspace(server, verify, workspace):
    write(
        workspace, {"trace.json": json.dumps(TRAJECTORY.to_dict()), "needs.md": "- A forest\n- Again\n- More"}
    )
    claim = [{"step": 0, "quote": "I fitted a forest."}]
    server.script = playing(
        {
            1: [Use("get_content", {"step": 0}), says("met", steps=claim)],
            2: [says("met", ("trace.json", "I fitted a forest."), steps=[])],
            3: [says("met", ("needs.md", "A forest"), steps=[])],
        }
    )
    result = verify(workspace / "needs.md", str(workspace / "trace.json"))
    assert verdicts(result) == ["unverified"] * 3
    assert result["requirements"][0]["evidence"][0]["verified"]


@pytest.mark.parametrize("method", ["pool", "single"])
def test_a_secret_that_the_trajectory_repeats_is_not_sent(server, verify, workspace, method):
    key = "-----BEGIN PRIVATE KEY-----\nMARKER-1\n-----END PRIVATE KEY-----"
    write(workspace, {".env": "API_TOKEN=MARKER-2-abcdef\nNAME=MARKER-3", "deploy": key})
    trace = Trace("Deploy.", [Step(0, "agent", f"$ cat deploy\n{key}\n$ env\nAPI_TOKEN=MARKER-2-abcdef")])
    if method == "pool":
        server.script = playing([Use("get_content", {"step": 0}), read("deploy"), read(".env"), None])
    verify(trajectory=trace, method=method)
    assert "$ cat deploy" in server.requests[-1].text
    assert "MARKER" not in server.requests[-1].text


def test_only_direct_prerequisites_count_and_one_may_be_its_own(server, verify, tmp_path):
    needs = {0: [], 1: [0], 2: [1, 2], 3: [4], 4: [3]}
    items = [
        {"requirement_id": key, "criteria": "Done.", "prerequisites": ids, "satisfied": "LEAK"}
        for key, ids in needs.items()
    ]
    write(tmp_path, {"task.json": json.dumps({"query": "Fit it.", "hint": "LEAK", "requirements": items})})
    server.script = lambda request: says("met" if requirement_of(request) else "not_met", QUOTED)
    result = verify("task.json")
    assert (result["met"], result["met_with_prerequisites"]) == (4, 3)
    assert all("Fit it." in request.text and "LEAK" not in request.text for request in server.requests)


def test_a_copy_replays_and_a_changed_workspace_does_not(server, verify, workspace, tmp_path):
    before = snapshot(workspace)
    server.script = playing([Use("locate", {"name": "*.py"}), says("met", QUOTED)])
    first = verify()
    assert snapshot(workspace) == before
    assert verify(folder=shutil.copytree(workspace, tmp_path / "copy", copy_function=shutil.copy)) == first
    assert len(server.requests) == 2
    assert not any(str(tmp_path) in request.text for request in server.requests)

    write(workspace, {"src/model.py": MODEL.replace("SVR()", "SVC()")})
    assert (verdicts(first), verdicts(verify())) == (["met"], ["unverified"])
    assert len(server.requests) == 4


def test_a_failed_requirement_has_no_verdict_and_alone_is_asked_again(server, verify):
    server.script = playing({1: [says("met", QUOTED)], 2: ["prose"]})
    result = verify(["One.", "Two."])
    assert (verdicts(result), result["coverage"]) == (["met", None], 0.5)
    assert "requirement 2" in result["requirements"][1]["error"]
    server.requests.clear()
    server.script = playing([says("not_met")])
    assert verdicts(verify(["One.", "Two."])) == ["met", "not_met"]
    assert len(server.requests) == 1


def test_a_judge_that_keeps_reading_is_made_to_answer_within_a_window_learned_on_the_way(
    server, verify, workspace
):
    write(workspace, {"log.txt": "a line of the log\n" * 9000})
    server.window = 8000
    server.script = lambda request: read("log.txt") if "read" in request.tools else says("met", QUOTED)
    assert verdicts(verify(["One.", "Two."])) == ["met", "met"]
    sent = len(server.requests)
    verify(["One.", "Two."])
    assert len(server.requests) == sent


def test_the_smallest_window_leaves_room_for_a_tool(server, verify):
    server.script = playing([read("src/model.py"), says("met", QUOTED, steps=[])])
    assert verdicts(verify(trajectory=TRAJECTORY, context_window=4096)) == ["met"]
    assert QUOTED[1] in server.requests[-1].tool_results[0]


def test_single_is_one_call_that_says_what_it_left_out(server, verify, workspace):
    write(workspace, {"log.txt": "a line of the log\n" * 9000, "svr.pkl": WEIGHTS})
    answers = [says("met", QUOTED, steps=[]), says("met", ("log.txt", "invented"), steps=[])]
    server.script = lambda request: {f"requirement_{key}": answers[key - 1] for key in (1, 2)}
    result = verify(["One.", "Two."], TRAJECTORY, method="single", context_window=8000)
    [request] = server.requests
    assert verdicts(result) == ["met", "unverified"]
    assert result["left_out"] == "files cut short (1): log.txt; files not shown (1): svr.pkl"
    assert all(text in request.prompt for text in (MODEL, "All done.", result["left_out"]))
    assert not request.tools


def test_single_shows_the_code_however_much_data_there_is(server, verify, workspace):
    write(workspace, {f"data/{number}.txt": "row\n" for number in range(1000)})
    assert "files not shown" in verify(method="single", context_window=8000)["left_out"]
    assert MODEL in server.requests[0].prompt


async def test_bad_input_and_a_spent_budget_raise_before_any_request(server, workspace):
    async def verify(folder=workspace, requirements=("One.",), **settings):
        await autojudge.averify(folder, requirements, model="any", base_url=server.url, **settings)

    for arguments, message in [
        ({"folder": "nowhere"}, "nowhere: no such file"),
        ({"folder": workspace / "src/model.py"}, "Not a directory"),
        ({"requirements": []}, "no requirements"),
        ({"method": "cascade"}, "cannot be judged by cascade"),
        ({"store": str(workspace / "ledger.sqlite")}, "outside the workspace"),
    ]:
        with pytest.raises(InputError, match=message):
            await verify(**arguments)
    with pytest.raises(BudgetReached):
        await verify(budget=0, prices={"any": PRICE})
    assert not server.requests
