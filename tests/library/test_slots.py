import asyncio

from autojudge.gateway.slots import Slots


async def test_a_new_trace_goes_first_only_when_few_requests_wait_on_a_warm_cache():
    slots, order = Slots(6), []

    async def send(rank, urgent):
        async with slots.take(rank, urgent=urgent):
            order.append(rank)
            await asyncio.sleep(0)

    await asyncio.gather(*(send(rank, urgent=True) for rank in range(30)), send(30, urgent=False))
    assert order == [*range(27), 30, 27, 28, 29]
