"""A run's figures are those of the traces that its command selects now, whatever its folder has held."""

import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from autojudge import Step, Trace
from autojudge.errors import InputError
from autojudge_flows import judge_traces
from tests.runs import chats
from tests.runs.chats import chat, rate, write
from tests.runs.helpers import table
from tests.stand_in import StandIn


@pytest.fixture
def judge(server):
    usual = chats.settings(server)
    return lambda traces="logs", **settings: judge_traces(traces, **usual | settings)


class Source:
    """A folder of logs that changes at random. Some chats have an id, which others may have too."""

    def __init__(self, seed):
        self.random, self.made = random.Random(seed), 0
        self.files, self.labels = {}, {}
        for _ in range(3):
            self.add()

    def chat(self):
        self.made, draw = self.made + 1, self.random
        metadata = {"model": draw.choice(["small", "large"]), "session": f"s{draw.randrange(8)}"}
        own_id = draw.choice(
            [{}, {"id": f"c{self.made}"}, {"id": f"c{self.made}"}, {"id": draw.randrange(3)}]
        )
        return chat(self.made, draw.random() < 0.6, metadata=metadata, **own_id)

    def file(self):
        return self.files[self.random.choice(sorted(self.files))]

    def add(self):
        name = f"day{self.random.randrange(100)}"
        self.files.setdefault(name, []).extend(self.chat() for _ in range(4))

    def copy(self):
        self.file().append(
            {key: value for key, value in self.random.choice(self.file()).items() if key != "id"}
        )

    def remove(self):
        if len(records := self.file()) > 2:
            records.pop(self.random.randrange(len(records)))
        elif len(self.files) > 2:
            self.files = {name: others for name, others in self.files.items() if others is not records}

    def rename(self):
        self.files[f"moved{self.random.randrange(10**6)}"] = self.files.pop(
            self.random.choice(sorted(self.files))
        )

    def shuffle(self):
        self.random.shuffle(self.file())

    def edit(self):
        self.random.choice(self.file())["steps"] = self.chat()["steps"]

    def relabel(self):
        self.labels = {}

    def rerun(self):
        pass

    def save(self, grouped):
        shutil.rmtree("logs", ignore_errors=True)
        for name, records in self.files.items():
            write(f"logs/{name}.jsonl", records)
        records = [record for records in self.files.values() for record in records]
        ids = {r["metadata"]["session"] if grouped else r.get("id") for r in records}
        ids = sorted(one for one in ids if isinstance(one, str))
        if not self.labels.keys() & ids:
            self.labels = {
                one: self.random.random() < 0.6 for one in self.random.sample(ids, len(ids) // 2 + 1)
            }
        write("labels.jsonl", ({"trace_id": one, "success": label} for one, label in self.labels.items()))


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, {}),
        (1, {"limit": 7}),
        (2, {"where": "model=small"}),
        (3, {"group_by": "session"}),
        (4, {"limit": 4, "where": "model=small", "group_by": "session", "repeats": 2}),
    ],
)
def test_whatever_happens_to_the_source_the_figures_are_a_fresh_runs(judge, server, seed, options):
    source, options = Source(seed), options | {"labels": "labels.jsonl", "name": "r"}
    changes = [source.add, source.copy, source.remove, source.rename, source.shuffle, source.edit]
    changes += [source.relabel, source.rerun]
    with StandIn() as other:
        for turn, change in enumerate([source.rerun, *source.random.sample(changes * 2, 12)]):
            change()
            source.save("group_by" in options)
            run = judge(**options)
            fresh = judge(**options | chats.settings(other), results=f"fresh{turn}")
            assert run.metrics.equals(fresh.metrics), change
            assert run.scores.equals(fresh.scores)
            columns = ("trace_id", "repeat", "status", "verdict", "right", "metadata")
            assert run.verdicts.select(columns).equals(fresh.verdicts.select(columns))
            assert run.summary.calls == fresh.summary.calls
            assert run.summary.cost_usd == pytest.approx(fresh.summary.cost_usd)
            assert run.summary.paid_usd == pytest.approx(server.bill)
    assert set(Counter(request.text for request in server.requests).values()) == {options.get("repeats", 1)}
    if "group_by" not in options:
        assert set(Counter(map(chats.judged, server.requests)).values()) == {1}


def test_a_second_file_with_the_same_ids_and_a_renamed_one_count_each_trace_once(judge, server):
    write("logs/mon.jsonl", (chat(f"mon{n}", False, id=n) for n in range(10)))
    judge()
    write("logs/tue.jsonl", (chat(f"tue{n}", True, id=n) for n in range(10)))
    assert rate(judge()) == (0.5, 20)

    write("logs/wed.jsonl", (chat(f"wed{n}", True) for n in range(5)))
    judge()
    Path("logs/wed.jsonl").rename("logs/thu.jsonl")
    run = judge(store="other.sqlite")
    assert (rate(run), len(server.requests), (run.folder / "departed.parquet").exists()) == (
        (0.6, 25),
        25,
        False,
    )
    assert set(run.calls["trace_id"]) == set(run.verdicts["trace_id"])


def test_builds_that_replace_each_other_are_gated_on_the_last(judge, cli):
    write("released.jsonl", (chat(n, n < 54) for n in range(60)))
    judge("released.jsonl", name="released")
    for build, successes in enumerate([54, 54, 54, 54, 36]):
        write("build.jsonl", (chat(f"{build}-{n}", n < successes, id=f"{build}-{n}") for n in range(60)))
        run = judge("build.jsonl", name="candidate")
    assert (rate(run), len(table("departed", "candidate"))) == ((0.6, 60), 240)
    assert cli("compare", "results/released", "results/candidate", "--fail-on-regression").code == 3


def test_a_sample_and_a_condition_hold_only_what_they_choose_now(judge, server):
    for day in range(5):
        write(f"logs/{day}.jsonl", (chat(f"{day}-{n}", day > 0, metadata={"live": True}) for n in range(20)))
        run = judge(limit=20)
    assert rate(run) == rate(judge(limit=20, results="fresh"))
    assert rate(run)[1] == 20
    asked = len(server.requests)
    Path("logs/0.jsonl").rename("logs/old.jsonl")
    assert (rate(judge(limit=20)), len(server.requests)) == (rate(run), asked)

    assert rate(judge(where="live=true")) == (0.8, 100)
    write("logs/old.jsonl", (chat(f"0-{n}", False, metadata={"live": False}) for n in range(20)))
    assert rate(judge(where="live=true")) == (1, 80)


@pytest.mark.parametrize("as_objects", [False, True])
def test_a_label_does_not_follow_a_position(judge, server, as_objects):
    def run(names, labels="labels.csv"):
        records = [chat(name, name.startswith("good")) for name in names]
        write("day.jsonl", records)
        objects = [Trace(r["task"], [Step(0, **r["steps"][0])]) for r in records]
        return judge(objects if as_objects else "day.jsonl", labels=labels, name="r")

    def label(*successes):
        ids = ["0", "1"] if as_objects else ["day:1", "day:2"]
        Path("labels.csv").write_text("trace_id,success\n" + "".join(map("{},{}\n".format, ids, successes)))

    label("yes", "no")
    assert rate(run(["good1", "bad1"]), "strict", "success_accuracy") == (1, 2)
    assert rate(run(["good1", "bad1", "appended"]), "strict", "success_accuracy") == (1, 2)
    for _ in range(2):
        with pytest.raises(InputError, match="other traces have taken the place of 2 labelled traces"):
            run(["bad2", "good2"])
    assert len(server.requests) == 3
    label("no", "yes")
    assert rate(run(["bad2", "good2"]), "strict", "success_accuracy") == (1, 2)
    shutil.copy("labels.csv", "checked.csv")
    assert rate(run(["bad3", "good3"], "checked.csv"), "strict", "success_accuracy") == (1, 2)


def test_new_objects_under_an_old_name_are_all_that_the_run_holds(judge):
    for word, count in (("badly", 4), ("well", 2)):
        run = judge(
            [Trace("Help.", [Step(0, "A", f"{n} <{word}>")], f"{word}{n}") for n in range(count)], name="r"
        )
    assert (run.verdicts["trace_id"].to_list(), rate(run)) == (["well0", "well1"], (1, 2))


def test_a_run_keeps_its_budget_when_the_results_or_the_logs_are_moved(judge, server):
    write("logs/a.jsonl", (chat(n, True) for n in range(3)))
    first = judge()
    Path("archive").mkdir()
    shutil.move("results", "archive/results")
    write("logs/b.jsonl", (chat(n, True) for n in range(3, 6)))
    second = judge(results="archive/results", budget=server.bill)
    assert (second.folder.name, second.summary.ok, len(server.requests)) == (first.folder.name, 3, 3)

    shutil.move("logs", "renamed")
    write("renamed/c.jsonl", [chat(6, True)])
    assert judge("renamed", results="archive/results").folder == second.folder
    write("other/a.jsonl", [chat(0, True), chat("other", True)])
    assert judge("other", results="archive/results").folder != second.folder


def test_a_mended_reader_reads_the_source_again(spawn, model, tmp_path):
    root = Path(__file__).parents[2]
    shutil.copytree(root / "autojudge", "lib/autojudge", ignore=shutil.ignore_patterns("__pycache__"))
    write("logs/a.jsonl", [chat(0, True)])
    command = ["judge", "logs", "--objective", "task-success", "--method", "single", "--name", "r", *model]
    env = {"PYTHONPATH": ":".join(map(str, [tmp_path / "lib", root, root / ".links"]))}
    assert spawn(*command, env=env).wait() == 0
    with Path("lib/autojudge/trace.py").open("a") as file:
        file.write("\n_read = Trace.__post_init__\n")
        file.write("Trace.__post_init__ = lambda self: (_read(self), vars(self).update(task='Mended.'))[0]\n")
    assert spawn(*command, env=env).wait() == 0
    assert table("labels")["task"].to_list() == ["Mended."]


def test_departed_traces_are_in_no_theme(judge, cli, server):
    write("logs/a.jsonl", (chat(n, False) for n in range(3)))
    judge(name="r")
    assert cli("themes", "results/r").code == 0
    write("logs/a.jsonl", (chat(n, False) for n in range(1, 3)))
    judge(name="r")
    assert table("themes")["trace_id"].sort().to_list() == ["a:1", "a:2"]


def test_a_session_passes_a_condition_that_any_of_its_turns_meets(judge):
    models = {"s1": ["small", "large"], "s2": ["large", "small"], "s3": ["large", "large"], "s4": ["small"]}
    turns = ((session, model) for session in models for model in models[session])
    write(
        "logs/a.jsonl", (chat(n, True, metadata={"session": s, "model": m}) for n, (s, m) in enumerate(turns))
    )
    assert judge(group_by="session", where="model=small").verdicts["trace_id"].to_list() == ["s1", "s2", "s4"]


def test_numbers_match_as_numbers_and_tags_without_their_spaces(judge, cli):
    metadata = [{"v": 2.0, "tags": "prod, eu"}, {"v": 2.5, "tags": ["eu"]}, {"v": "1.10"}, {}]
    write("logs/a.jsonl", (chat(n, True, id=f"c{n}", metadata=one) for n, one in enumerate(metadata)))
    for where, ids in {"v=2.0": ["c0"], "v=2": ["c0"], "v=2.50": ["c1"], "tags=eu": ["c0", "c1"]}.items():
        assert (run := judge(where=where)).verdicts["trace_id"].to_list() == ids
    assert "--where left out 2 traces whose metadata has no tags." in run.notices
    with pytest.raises(InputError, match=r"no trace has v=1\.1;"):
        judge(where="v=1.1")
    assert {row["slice"] for row in cli("score", run.folder, "--by", "tags", "--json").json} == {"prod", "eu"}


def test_every_skipped_file_is_named_beside_the_figures(judge):
    write("logs/a.jsonl", [chat(0, True)])
    Path("logs/prices.csv").write_text("item,price\ntea,2\n")
    Path("logs/chat.txt").write_text("Hello.")
    for _ in range(2):
        notices = " ".join(judge().notices)
        assert ("prices.csv" in notices, "chat.txt" in notices) == (True, True)


def test_a_runs_own_batch_files_are_no_traces(cli):
    write("a.jsonl", (chat(n, True) for n in range(2)))
    options = [
        "--objective",
        "task-success",
        "--method",
        "single",
        "--model",
        "any",
        "--batch-dir",
        "batches",
    ]
    for _ in range(2):
        result = cli("judge", ".", *options, "--json").json
        assert (result["pending"], result["failed"], len(result["waiting"])) == (2, 0, 1)


def test_labels_from_before_a_run_grew_correct_no_rate(judge, cli):
    write("logs/1.jsonl", (chat(n, n % 2, id=f"c{n}") for n in range(100)))
    drawn = random.Random(0).sample(range(100), 30)
    for marked in (False, True):
        write(
            f"{marked}.jsonl",
            ({"trace_id": f"c{n}", "success": bool(n % 2), "random_queue": marked} for n in drawn),
        )
        assert rate(judge(labels=f"{marked}.jsonl"), "corrected") == (0.5, 100)
    write("logs/2.jsonl", (chat(n, True, id=f"c{n}") for n in range(100, 130)))
    for marked in (False, True):
        run = judge(labels=f"{marked}.jsonl")
        assert (rate(run, "corrected"), rate(run, "strict", "success_accuracy")) == (None, (1, 30))
        assert "the labels are no random sample" in cli("score", run.folder).err
    assert rate(judge(), "strict", "success_accuracy") is None
