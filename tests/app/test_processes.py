"""Several real processes on one SQLite file."""

import asyncio
from contextlib import ExitStack

import pytest

from retinue import App, Expert, tool
from retinue.testing import ScriptedModel, call
from tests.app.shop import Shop
from tests.app.support import ECHO, Barrier, ask, begin, caller, exit_code, process, said

pytestmark = pytest.mark.sqlite


async def together(function, *arguments, count):
    """Each process gets its number, and a barrier that they all share."""
    barrier = Barrier(count)
    with ExitStack() as stack:
        children = [
            stack.enter_context(process(function, n, barrier, *arguments)) for n in range(count)
        ]
        assert [await exit_code(child) for child in children] == [0] * count


async def repeat_one_request(n, barrier, database, shop):
    model = ScriptedModel(lambda _: shop.note("asked") or "Hello")
    async with App(database) as app:
        session = await app.resume_session(Expert("echo", model=model), shop.id)
        barrier.wait(60)
        for turn in await asyncio.gather(
            *(session.prompt("Hi", request_id="r") for _ in range(10))
        ):
            shop.note("turn", f"{turn.id} {await turn.result()}")


async def test_one_request_sent_20_times_at_once_is_one_turn(database, tmp_path):
    shop = Shop(tmp_path, "shared")
    async with App(database) as app:
        session = await app.create_session(ECHO, session_id=shop.id)
        await together(repeat_one_request, database, shop, count=2)
        [turn] = await session.list_turns()
    assert shop.noted("turn") == [f"{turn.id} Hello"] * 20
    assert len(shop.noted("asked")) == 1


async def write_a_lot(n, barrier, database):
    barrier.wait(60)  # They also race to create the file.
    async with App(database, experts=[ECHO]) as app:
        if n == 0:
            await app.create_session(ECHO, session_id="shared")
        await asyncio.to_thread(barrier.wait, 60)
        shared = await app.resume_session(ECHO, "shared")
        prompts = [f"p{n}-{k}" for k in range(10)]
        work = [*(ask(shared, p) for p in prompts), *(app.run(ECHO, p) for p in prompts)]
        assert await asyncio.gather(*work) == [prompt.upper() for prompt in prompts] * 2
        await asyncio.to_thread(barrier.wait, 60)  # It may be driving another's turn.


async def test_four_processes_write_one_file_and_none_finds_it_locked(database):
    await together(write_a_lot, database, count=4)
    async with App(database) as app:
        assert len(await app.list_sessions()) == 41
        texts = [text for _, text in await said(await app.get_session("shared"))]
    assert len(set(texts)) == 80
    assert texts[1::2] == [prompt.upper() for prompt in texts[::2]]


async def approve(database, ticket):
    async with App(database) as app:
        await (await app.get_session(ticket.session_id)).approve(ticket.id)


@pytest.mark.parametrize("order", ["ab", "ba"])
async def test_two_tickets_are_answered_in_either_order_by_other_processes(database, order):
    ran = []

    @tool(approval=True)
    def send(to: str) -> str:
        ran.append(to)
        return to

    async with App(database) as app:
        session, turn = await begin(app, caller([call("send", to=to) for to in "ab"], send))
        await turn.settled()
        tickets = {ticket.arguments["to"]: ticket for ticket in await session.list_tickets()}
        for to in order:
            assert await turn.settled() == "awaiting"
            with process(approve, database, tickets[to]) as child:
                assert await exit_code(child) == 0
        assert (await turn.result(), ran) == ("a|b", list(order))


async def hang_in_a_tool(database, started):
    async def wait() -> None:
        started.wait(60)
        await asyncio.Event().wait()

    async with App(database) as app:
        await app.run(caller(call("wait"), wait), "Go")


async def test_a_waiting_app_takes_over_when_the_driver_is_killed(database):
    started = Barrier(2)
    async with App(database) as app:
        with process(hang_in_a_tool, database, started):
            await asyncio.to_thread(started.wait, 60)
            [listed] = await app.list_sessions()
            session = await app.resume_session(caller("Hi"), listed.id)
            [first], second = await session.list_turns(), await session.prompt("next")
            assert (await first.get_status(), await second.get_status()) == ("running", "queued")
        assert (await second.result(), await first.get_status()) == ("NEXT", "interrupted")
