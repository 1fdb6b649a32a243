"""How a request that waits for a batch sets its trace aside, whatever the method does about that."""

import asyncio
import json
from pathlib import Path

import pytest

from autojudge.gateway import all_of
from autojudge.gateway.branches import finishes, wait_for_next_round
from tests.batches.conftest import TRACES, assert_right_verdicts, only

METHOD = """import asyncio
from autojudge.methods import Method
from autojudge.records import Outcome


class Own(Method):
    async def judge(self, judging):
        text = judging.prompt("single", step=None)
"""
BODIES = {
    "asks_again": """
        try:
            return await judging.verdict(text)
        except BaseException:
            return await judging.verdict(f"{text} Guess.")
""",
    "gives_up": """
        for _ in range(3):
            try:
                return await judging.verdict(text)
            except BaseException:
                pass
        return Outcome(status="failed", error="no answer", cause="outage")
""",
    "raises": """
        try:
            return await judging.verdict(text)
        except BaseException as error:
            raise ValueError("no answer") from error
""",
    "task_group": """
        async with asyncio.TaskGroup() as group:
            vote = group.create_task(judging.verdict(text))
        return vote.result()
""",
}


@only("openai-chat")
@pytest.mark.parametrize("name", BODIES)
def test_a_method_that_catches_everything_cannot_act_on_waiting(cli, provider, server, monkeypatch, name):
    Path(f"{name}.py").write_text(METHOD + BODIES[name])
    monkeypatch.syspath_prepend(Path.cwd())
    result = cli("run", provider.config(method=f"{name}:Own"))
    assert (result.code, len(provider.api.jobs), len(server.requests)) == (0, 1, TRACES), result.err
    assert_right_verdicts()


async def test_every_branch_goes_as_far_as_it_can_however_long_that_takes():
    asked, after = [], []

    async def ask(turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        asked.append(turns)
        await wait_for_next_round()

    async def work():
        after.append(await all_of([ask(0), all_of([ask(1), asyncio.sleep(0), ask(200)])]))

    assert (await finishes(work()), asked, after) == (False, [0, 1, 200], [])


async def test_branches_that_share_a_lock_do_not_block_each_other():
    lock, asked = asyncio.Lock(), []

    async def ask(number):
        async with lock:
            asked.append(number)
            await wait_for_next_round()

    assert (await finishes(all_of(map(ask, range(3)))), asked) == (False, [0, 1, 2])


@only("openai-chat")
def test_a_graph_takes_a_round_for_each_of_its_levels(cli, provider, server):
    judges = [{"name": name, "instructions": f"Be {name}."} for name in "dcba"]
    edges = [("a", "b"), ("b", "c"), ("c", "FINAL_AGGREGATOR"), ("d", "FINAL_AGGREGATOR")]
    graph = {"edges": [{"source": source, "target": target} for source, target in edges]}
    server.script = lambda request: graph if "edges" in request.schema["properties"] else None
    Path("pool.json").write_text(json.dumps({"judges": judges}))
    result = cli("run", provider.config(method="pool", pool="pool.json", graph="generated", limit=1))
    assert result.code == 0, result.err
    assert [len(job.rows) for job in provider.api.jobs] == [1, 2, 1, 1, 1]
