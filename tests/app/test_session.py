import asyncio

import pytest

from retinue import (
    App,
    Document,
    Expert,
    Image,
    Limits,
    NotFound,
    Refused,
    RequestConflict,
    Scope,
    SessionClosed,
    Text,
    TurnInterrupted,
    TurnNotFound,
    tool,
)
from retinue.testing import ScriptedModel, call, think
from tests.app.support import ECHO, Gate, ask, begin, caller, messages, said, stored


async def test_a_request_id_gives_the_same_turn_for_ever(database):
    async with App(database) as app:
        session, turn = await begin(app, ECHO, "one")
        assert (await session.prompt("one", request_id=turn.request_id)).id == turn.id
        await ask(session, "two")
        await session.close()
    async with App(database) as app:
        session, before = await app.get_session(session.id), await stored(app)
        again = await session.prompt([Text("one")], request_id=turn.request_id)
        assert (again.id, await again.result()) == (turn.id, "ONE")
        with pytest.raises(RequestConflict, match=turn.id):
            await session.prompt("other", request_id=turn.request_id)
        assert await stored(app) == before


async def test_a_prompt_in_mid_turn_queues_and_never_interleaves(database):
    gate = Gate()
    async with App(database) as app:
        session, first = await begin(app, caller(call("wait"), gate.wait))
        await gate.reached.wait()
        second = await session.prompt("next")
        assert [await each.get_status() for each in (session, first, second)] == [
            "running",
            "running",
            "queued",
        ]
        assert await said(session) == [("user", "Go"), ("assistant", "")]
        assert (await session.get_usage()).requests == (await first.get_usage()).requests == 1
        gate.opened.set()
        await second.result()
        assert [text for _, text in await said(session)][2:] == ["through"] * 2 + ["next", "NEXT"]
        assert await session.get_status() == "idle"
        assert [turn.id for turn in await session.list_turns()] == [first.id, second.id]
        assert await session.get_usage() == await first.usage() + await second.usage()


@pytest.mark.parametrize("same_app", [True, False])
async def test_a_prompt_that_lands_as_the_driver_lets_go_runs(database, same_app):
    prompts = []

    def reply(request):
        if (n := int(request.prompt)) < 12:  # It races the commit of this very reply.
            prompts.append(asyncio.create_task(handle.prompt(str(n + 1))))
        else:
            last.set()
        return "ok"

    last = asyncio.Event()
    async with App(database) as driver, App(database) as client:
        session = await driver.create_session(Expert("a", model=ScriptedModel(reply)))
        handle = session if same_app else await client.get_session(session.id)
        await session.prompt("0")
        await last.wait()
        assert [await (await prompt).result() for prompt in prompts] == ["ok"] * 12


async def test_cancelling_a_prompt_leaves_it_whole_or_absent(database):
    async with App(database) as app:
        session = await app.create_session(ECHO)
        for patience in range(5):
            sending = asyncio.create_task(session.prompt("hi", request_id=str(patience)))
            for _ in range(patience):
                await asyncio.sleep(0)
            sending.cancel()
            assert await (await session.prompt("hi", request_id=str(patience))).result() == "HI"
        assert len(await session.list_turns()) == 5


async def test_content_is_stored_as_given(database):
    large = bytes(range(256)) * 400
    parts = [
        " a\0b\r\n\ufeff😀 ",
        Image(large, "image/png"),
        Document(b"%PDF", "application/pdf", "ü"),
    ]
    async with App(database) as app:
        session = await app.create_session(ECHO, session_id="../ü %'", metadata={"k": "\0"})
        await ask(session, parts)
        assert await ask(session, "lone \ud800") == "LONE \ufffd"
    async with App(database) as app:
        session = await app.get_session("../ü %'")
        assert (await messages(session))[0].parts == (Text(parts[0]), *parts[1:])
        assert session.metadata == {"k": "\0"}


async def test_history_has_whole_messages_in_each_scope(database):
    def add(a: int) -> int:
        return a + 1

    async with App(database) as app:
        session, turn = await begin(app, caller([think("Hm"), "Adding", call("add", a=1)], add))
        await ask(session, "next")
        [root] = await session.get_message_history(Scope.root())
        user, asking, result, answer = root.messages[:4]
        assert [m.role for m in root.messages[:4]] == ["user", "assistant", "tool", "assistant"]
        assert (user.text, asking.text, result.text, answer.text) == ("Go", "Adding", "2", "2")
        assert (asking.parts[0].text, asking.parts[2].arguments) == ("Hm", {"a": 1})
        for scope in (None, Scope.all(), Scope.expert("caller"), Scope.thread(root.thread_id)):
            assert await session.get_message_history(scope) == [root]
        [own] = await session.get_message_history(Scope.run(turn.id))
        assert own.messages == root.messages[:4]
        assert await session.get_message_history(Scope.expert("other")) == []
        for scope in (Scope.run("absent"), Scope.thread("absent")):
            with pytest.raises(NotFound):
                await session.get_message_history(scope)
        with pytest.raises(TurnNotFound):
            await (await app.create_session(ECHO)).get_turn(turn.id)


async def test_events_replay_from_a_cursor_and_go_on_live_in_any_app(database):
    async def collect(session, after):
        return [event async for event in session.subscribe_events(after=after)]

    async with App(database) as app, App(database) as other:
        session = await app.create_session(ECHO)
        await ask(session, "first")
        far = await other.get_session(session.id)
        live = [asyncio.create_task(collect(handle, 2)) for handle in (session, far)]
        slow = session.subscribe_events()
        first = await anext(slow)
        for n in range(70):  # More events than are kept in memory for subscribers.
            await ask(session, str(n))
        await session.close()
        events = await far.list_events()
        assert [event.cursor for event in events] == list(range(1, len(events) + 1))
        assert len({event.id for event in events}) == len(events) > 256
        assert await asyncio.gather(*live) == [events[2:]] * 2
        assert [first] + [event async for event in slow] == events
        assert await session.list_events(after=3, limit=2) == events[3:5]
        assert await session.list_events(after=10**6) == []


async def test_a_branch_inherits_the_messages_of_ended_turns_and_nothing_else(database):
    expert = caller(call("wait"), tool(approval=True)(Gate().wait))
    async with App(database) as app:
        source, first = await begin(app, expert, "one")
        await ask(source, "two")
        unfinished = await source.prompt("Go")
        await unfinished.settled()
        with pytest.raises(Refused, match="has not ended"):
            await source.branch(after_turn=unfinished.id)
        assert len(await said(await source.branch())) == 4

        branch = await source.branch(after_turn=first.id)
        assert (await branch.get_usage()).requests == 0
        assert await branch.list_turns() == await branch.list_tickets() == []
        threads = [(await each.get_message_history())[0].thread_id for each in (source, branch)]
        assert threads[0] != threads[1]
        await app.delete_session(source.id)
        await ask(branch, "three")
        assert [m.text for m in expert.model.requests[-1].messages] == ["one", "ONE", "three"]
        assert await said(await branch.branch()) == await said(branch)


async def test_closing_stops_all_work_for_good_and_keeps_the_history(database):
    gate = Gate()
    expert = caller(call("wait"), gate.wait)
    async with App(database) as app:
        session, running = await begin(app, expert)
        queued = await session.prompt("next")
        await gate.reached.wait()
        await session.close()
        await session.close()
        assert [await turn.settled() for turn in (running, queued)] == ["interrupted", "cancelled"]
        with pytest.raises(TurnInterrupted) as stopped:
            await running.result()
        assert stopped.value.code == "session_closed"
    assert gate.cancellations == 1
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        assert await session.get_status() == "closed"
        with pytest.raises(SessionClosed):
            await session.prompt("more")
        assert [role for role, _ in await said(session)] == ["user", "assistant", "tool"]
        assert await ask(await session.branch(), "more") == "MORE"


async def test_sessions_that_leave_the_cache_lose_nothing(database):
    expert = Expert("a", model=ScriptedModel(lambda request: str(len(request.messages))))
    async with App(database, limits=Limits(warm_sessions=1)) as app:
        sessions = [await app.create_session(expert) for _ in range(4)]
        for expected in "135":
            assert await asyncio.gather(*(ask(each, "hi") for each in sessions)) == [expected] * 4
