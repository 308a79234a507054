import asyncio

import pytest

from retinue import (
    App,
    AppClosed,
    BindingMismatch,
    Expert,
    SessionExists,
    SessionNotFound,
    ToolContext,
    TurnFailed,
    TurnInterrupted,
    tool,
)
from retinue.core.content import Text
from retinue.core.step import Reply, Traits
from retinue.core.usage import Usage
from retinue.testing import ScriptedModel, call
from tests.app.support import ECHO, Gate, ask, begin, caller, said, stored


class Parrot:
    kind = name = "parrot"
    steerable = stateful = False

    async def traits(self):
        return Traits()

    async def step(self, transcript, host):
        return Reply((Text("Squawk"),), Usage(requests=1), self.name)

    async def aclose(self):
        pass


async def test_a_session_goes_on_in_another_app(database):
    async with App(database) as app:
        session = await app.create_session(ECHO, session_id="mine", metadata={"user": "ü"})
        assert [event.type for event in await session.list_events()] == ["thread.opened"]
        assert await ask(session, "one") == "ONE"
    async with App(database) as app:
        session = await app.resume_session(ECHO, "mine")
        assert (session.id, session.expert_id, session.metadata) == ("mine", "echo", {"user": "ü"})
        await ask(session, "two")
        assert [text for _, text in await said(session)] == ["one", "ONE", "two", "TWO"]


async def test_an_expert_with_no_model_gets_the_apps(database):
    async with App(database, model=ScriptedModel("Default")) as app:
        assert await app.run(Expert("bare"), "hi") == "Default"
        assert await app.run(ECHO, "hi") == "HI"
        assert len(await app.list_sessions()) == 2


async def test_of_many_who_create_one_id_one_succeeds(database):
    async with App(database) as one, App(database) as other:
        attempts = [app.create_session(ECHO, session_id="same") for app in [one, other] * 3]
        outcomes = await asyncio.gather(*attempts, return_exceptions=True)
        assert sum(isinstance(outcome, SessionExists) for outcome in outcomes) == 5
        assert len(await one.list_sessions()) == 1


async def test_resuming_never_creates_and_checks_the_binding(database):
    async with App(database) as app:
        session = await app.create_session(ECHO, runtime=Parrot())
        before = await stored(app)
        with pytest.raises(SessionNotFound):
            await app.resume_session(ECHO, "absent")
        with pytest.raises(BindingMismatch, match="expert 'echo', not 'caller'"):
            await app.resume_session(caller("Hi"), session.id)
        with pytest.raises(BindingMismatch, match="runtime 'parrot'"):
            await app.resume_session(ECHO, session.id)
        assert await stored(app) == before
        assert await ask(session, "hi") == "Squawk"


async def test_an_app_that_does_not_drive_commits_for_one_that_does(database):
    async with App(database, drive=False) as client:
        session, turn = await begin(client, Expert("echo"), "hi")
        assert await turn.get_status() == "queued"
        assert (await session.get_status()).waiting_for == "a process that drives echo"
        async with App(database, experts=[ECHO]):
            assert await turn.result() == "HI"


async def test_a_handle_from_get_session_never_drives(database):
    async with App(database) as app:
        session = await app.create_session(ECHO)
    async with App(database) as app:
        turn = await (await app.get_session(session.id)).prompt("hi")
        await app.run(ECHO, "Another session of the same expert")
        assert await turn.get_status() == "queued"
        await app.resume_session(ECHO, session.id)
        assert await turn.result() == "HI"


async def test_sessions_are_listed_newest_first_by_status_and_metadata(database):
    async with App(database) as app:
        for n in range(5):
            metadata = {"odd": n % 2 == 1, "tags": {"a": 1, "b": [n > 1]}}
            session = await app.create_session(ECHO, session_id=str(n), metadata=metadata)
        await ask(session, "hi")
        await session.close()

        async def ids(**filters):
            return "".join(each.id for each in await app.list_sessions(**filters))

        first = await app.list_sessions(limit=3)
        assert (first[0].status, first[0].usage.total_tokens) == ("closed", 15)
        assert (await ids(limit=3), await ids(after=first.next_cursor)) == ("432", "10")
        assert (await app.list_sessions(limit=5)).next_cursor is None
        assert await ids(status="idle", metadata={"odd": False}) == "20"
        assert await ids(metadata={"tags": {"b": [True], "a": 1}, "odd": True}) == "3"
        assert await ids(metadata={"odd": 1}) == ""


async def test_open_tickets_are_listed_across_sessions_oldest_first(database):
    expert = caller([call("wait")] * 2, tool(approval=True)(Gate().wait))
    async with App(database) as app:
        sessions = []
        for _ in range(2):
            session, turn = await begin(app, expert)
            await turn.settled()
            sessions += [session.id] * 2
        first = await app.list_tickets(limit=3)
        [last] = await app.list_tickets(after=first.next_cursor)
        assert [ticket.session_id for ticket in [*first, last]] == sessions
        await session.deny(last.id)
        assert await app.list_tickets() == first
        assert len(await app.list_sessions(status="awaiting")) == 2


async def test_deleting_stops_the_work_removes_all_and_keeps_the_id(database):
    gate = Gate()
    expert = caller(
        [call("wait"), call("ask")], gate.wait, tool(name="ask", approval=True)(gate.wait)
    )
    async with App(database) as driver, App(database) as other:
        session = await driver.create_session(expert, metadata={"secret": "s3cret"})
        await ask(session, "s3cret" * 10_000)
        waiting = asyncio.create_task((await session.prompt("Go")).result())
        await gate.reached.wait()
        await other.delete_session(session.id)
        with pytest.raises((SessionNotFound, TurnInterrupted)):
            await waiting
        left = await stored(other)
        assert "s3cret" not in repr(left.pop("sessions"))
        assert not any(left.values())
        assert await other.list_sessions() == await other.list_tickets() == []
        for app in (driver, other):
            for use in (app.get_session, app.delete_session):
                with pytest.raises(SessionNotFound):
                    await use(session.id)
            with pytest.raises(SessionExists):
                await app.create_session(expert, session_id=session.id)
    assert gate.cancellations == 1


async def test_a_late_prompt_to_a_deleted_session_leaves_no_file(database):
    async with App(database) as one, App(database) as other:
        session = await one.create_session(ECHO)
        await other.delete_session(session.id)
        with pytest.raises(SessionNotFound):
            await session.prompt("large " * 10_000)
        assert (await stored(one))["files"] == []


async def test_deps_reach_tools_and_are_never_stored(database):
    def peek(context: ToolContext) -> bool:
        return context.deps == {"key": "s3cret"}

    async with App(database, deps={"key": "s3cret"}) as app:
        assert await app.run(caller(call("peek"), peek), "Go") == "true"
        assert "s3cret" not in repr(await stored(app))


async def test_a_closed_app_says_so_and_leaves_no_task(database):
    tasks = asyncio.all_tasks()
    app = await App.open(database)
    session, turn = await begin(app, ECHO)
    await turn.result()
    await app.aclose()
    await app.aclose()
    for use in (app.list_sessions, session.get_status, turn.result, lambda: session.prompt("hi")):
        with pytest.raises(AppClosed):
            await use()
    assert asyncio.all_tasks() == tasks


@pytest.mark.sqlite
async def test_idle_and_awaiting_sessions_hold_no_task(database):
    expert = caller(call("wait"), tool(approval=True)(Gate().wait))
    async with App(database) as app:
        await app.run(expert, "By now the app's own tasks have all started.")
        tasks = len(asyncio.all_tasks())
        for prompt in ["Go", "hi"] * 10:
            await (await begin(app, expert, prompt))[1].settled()
        await app.list_sessions()
        assert len(asyncio.all_tasks()) <= tasks + 2  # The last driver may still be unwinding.


@pytest.mark.parametrize("policy", ["interrupt", "continue"])
async def test_a_reply_that_cannot_be_stored_fails_the_turn_and_is_not_asked_for_again(
    database, policy
):
    model = ScriptedModel("Hi", usage=Usage(input_tokens=2**70), record=True)
    async with App(database, on_restart=policy) as app:
        _, turn = await begin(app, Expert("a", model=model))
        with pytest.raises(TurnFailed, match="OverflowError") as failed:
            await turn.result(timeout=20)
    assert (failed.value.code, len(model.requests)) == ("internal_error", 1)
