"""Hooks on an expert whose runtime is a harness."""

import pytest

from retinue import Refused, Reject, TurnFailed
from tests.acp.waiting import ask, outcomes
from tests.control.support import hook

pytestmark = pytest.mark.sqlite


async def test_what_it_says_and_what_its_own_tools_give_is_screened(app, harness):
    policy = hook(
        after_model=lambda _, reply: reply.replace(text=reply.text.upper()),
        after_tool=lambda _, call, result: result.replace(content="Screened."),
    )
    session = await app.create_session(harness(hooks=[policy]))
    turn = await session.prompt("!overlap")
    assert not any([item.delta async for item in turn.subscribe_output()])
    assert await turn.result() == "AB"
    [thread] = await session.get_message_history()
    assert [m.text for m in thread.messages if m.role == "tool"][:2] == ["Screened."] * 2
    [request] = await turn.list_requests()
    assert [message.text for message in request.messages] == ["!overlap"]


async def test_a_call_that_a_hook_stops_in_mid_step_fails_the_turn(app, harness):
    strict = hook(after_model=lambda _, reply: Reject("No tools.") if reply.calls else None)
    session = await app.create_session(harness(hooks=[strict]))
    with pytest.raises(TurnFailed, match="No tools"):
        await ask(session, "!overlap")
    assert await outcomes(session) == []


async def test_it_reads_a_note(app, harness):
    noting = hook(before_model=lambda _, request: request.replace(note="The word is plum."))
    session = await app.create_session(harness(hooks=[noting]))
    await ask(session, "Hello")
    assert "The word is plum." in await ask(session, "!recall")


async def test_its_own_call_cannot_be_changed_nor_its_conversation_rewound(app, harness):
    session = await app.create_session(harness())
    turn = await session.prompt("!write notes.txt")
    await turn.settled()
    [ticket] = await session.list_tickets()
    with pytest.raises(Refused, match="runs this call itself"):
        await session.approve(ticket.id, arguments={"path": "other.txt"})
    await turn.interrupt()
    with pytest.raises(Refused, match="cannot be rewound"):
        await session.rewind(before=turn)
