"""How slots are shared out, counted in rounds in which every reply takes the same time."""

import asyncio
import itertools
import math
from collections import defaultdict

import pytest

from autojudge.gateway.slots import Slots

SLOTS = 64
POOL = (1, 1, 5, 1)  # The meta-agent, the first judge, the other judges and the aggregator.


async def rounds_of_each_trace(traces):
    slots, waiting, sent = Slots(SLOTS), iter(range(traces)), defaultdict(list)
    replies, now = [], 0

    async def send(trace, due):
        async with slots.take(due):
            sent[trace].append(now)
            replies.append(reply := asyncio.get_running_loop().create_future())
            await reply

    async def work():
        for trace in waiting:
            turns = slots.book(sum(POOL))
            for count in POOL:
                await asyncio.gather(*(send(trace, next(turns)) for _ in range(count)))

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
