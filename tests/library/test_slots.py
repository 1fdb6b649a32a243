"""How the slots are shared out among the traces."""

import asyncio
import itertools
import math
import re
from collections import defaultdict
from statistics import median

import pytest

from autojudge.gateway.slots import Slots
from tests import strict
from tests.examples import write_traces
from tests.runs.helpers import config

SLOTS = 64
POOL = (1, 1, 5, 1)  # The meta-agent, the first judge, the other judges and the aggregator.


async def rounds_of_each_trace(traces):
    """Return the rounds in which each trace's requests went, if every reply takes the same time."""
    slots, waiting, sent = Slots(SLOTS), iter(range(traces)), defaultdict(list)
    replies, now = [], 0

    async def send(trace, due):
        async with slots.take(due):
            sent[trace].append(now)
            replies.append(reply := asyncio.get_running_loop().create_future())
            await reply

    async def work():
        for trace in waiting:
            due = slots.book(sum(POOL))
            for count in POOL:
                sending = []
                for _ in range(count):
                    sending.append(send(trace, due))
                    due = slots.after(due)
                await asyncio.gather(*sending)

    async def settle():
        for _ in range(10):
            await asyncio.sleep(0)

    workers = asyncio.gather(*(work() for _ in range(SLOTS * 3 // 2)))
    await settle()
    while not workers.done():
        assert 0 < len(replies) <= SLOTS
        now, answered, replies = now + 1, replies, []
        for reply in answered:
            reply.set_result(None)
            await settle()
    await workers
    return list(sent.values())


@pytest.mark.parametrize("traces", [120, 184, 250, 500])
async def test_the_slots_stay_busy_and_no_trace_leaves_its_cache_unused_for_long(traces):
    sent = await rounds_of_each_trace(traces)
    assert 1 + max(map(max, sent)) <= math.ceil(traces * sum(POOL) / SLOTS) + 1
    assert max(later - earlier for rounds in sent for earlier, later in itertools.pairwise(rounds[1:])) <= 5


@pytest.mark.parametrize(("mode", "together"), [(strict.LlamaCpp, True), (strict.Lenient, False)])
def test_a_traces_judges_stay_together_on_a_server_that_caches_few_prompts(invoke, server, mode, together):
    server.mode = mode()
    write_traces("traces", 12)
    assert invoke("run", config(server, concurrency=4), "--no-prefect").code == 0
    places = defaultdict(list)
    for place, request in enumerate(server.of_stage("judge")):
        places[re.search(r"Task t\d+", request.prompt)[0]].append(place)
    assert (median(last - second for _, second, *_, last in places.values()) < 7) == together
