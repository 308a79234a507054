"""`prompt(on_busy=)`."""

import pytest

from retinue import App, Image, Refused, RequestConflict, Text, tool
from retinue.testing import call
from tests.app.support import Gate, begin, caller, messages, outcomes
from tests.control.support import PNG


@pytest.mark.sqlite
@pytest.mark.parametrize("on_busy", ["queue", "interrupt", "steer", "refuse"])
async def test_an_idle_session_just_takes_the_prompt(database, on_busy):
    async with App(database) as app:
        session = await app.create_session(caller([]))
        assert await (await session.prompt("Hi", on_busy=on_busy)).result() == "HI"


async def test_a_customer_who_writes_during_an_approval_gets_an_answer(database):
    gate = Gate()
    async with App(database) as app:
        session, first = await begin(app, caller([call("wait")], tool(approval=True)(gate.wait)))
        await first.settled()
        with pytest.raises(Refused, match=first.id) as raised:
            await session.prompt("Hello?", on_busy="refuse")
        assert raised.value.code == "session_busy"
        second = await session.prompt("Never mind", on_busy="interrupt", request_id="r")
        assert await second.result() == "NEVER MIND"
        assert (await first.get_status(), await outcomes(session)) == ("interrupted", ["cancelled"])
        assert await session.list_tickets() == []

        third = await session.prompt("Go")
        await third.settled()
        repeat = await session.prompt("Never mind", on_busy="interrupt", request_id="r")
        assert (repeat.id, await third.get_status()) == (second.id, "awaiting")


async def test_a_prompt_that_steers_joins_the_turn_once_with_its_attachments(database):
    gate, content = Gate(), (Text("Look"), Image(PNG, "image/png"))
    async with App(database) as app:
        session, turn = await begin(app, caller([call("wait")], gate.wait))
        await gate.reached.wait()
        joined = await session.prompt(content, on_busy="steer", request_id="r")
        gate.opened.set()
        assert (joined.id, await joined.result()) == (turn.id, "LOOK")
        assert (await session.prompt(content, on_busy="steer", request_id="r")).id == turn.id
        with pytest.raises(RequestConflict):
            await session.prompt("Other", request_id="r")
        assert [m.parts for m in await messages(session) if m.role == "user"][1:] == [content]
