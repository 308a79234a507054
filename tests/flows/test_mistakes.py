"""A mistake in a flow fails its run, with the key and the remedy."""

import asyncio
import socket
from datetime import datetime

import pytest
from pydantic import SecretStr

from retinue import App, DefinitionError, Flow, Limits, TurnFailed, flow
from tests.flows.support import echo, run, started, ticket_of


async def twice(flow):
    for _ in range(2):
        await flow.step("same", repr, 1)


async def bare_sleep(flow):
    await flow.step("before", repr, 1)
    await asyncio.sleep(60)


async def bare_gather(flow):
    await asyncio.gather(flow.step("a", repr, 1), flow.step("b", repr, 2))


async def swallowed(flow):
    try:
        await flow.step("odd", lambda: object())
    except BaseException:
        return "Fine"


def password() -> list[SecretStr]:
    return [SecretStr("hunter2")]


MISTAKES = {
    "'same' is used twice. Give each operation its own": twice,
    "after 'before'.*flow.step": bare_sleep,
    "not one of its operations.*flow.gather": bare_gather,
    "'odd' ran, but its result is not JSON.*Return data": swallowed,
    "'s'.*argument .* is not JSON.*Pass an id": lambda f: f.step("s", repr, socket),
    "'s'.*Declare it idempotent": lambda f: f.step("s", repr, 1, retries=2),
    "'s'.*missing a required argument": lambda f: f.step("s", lambda x: x),
    r"'r'.*Add other to @flow\(experts": lambda f: f.run("r", echo("other"), "Hi"),
    "'z'.*Give its time a zone": lambda f: f.sleep("z", datetime(2030, 1, 1)),
    "'z'.*seconds or a timedelta": lambda f: f.sleep("z", "1h"),
    "'q'.*a type that pydantic can validate": lambda f: f.ask("q", "?", socket.socket),
    "'pw' ran.*a secret": lambda f: f.step("pw", password),
    "A key is 1 to 200": lambda f: f.step(1, str),
    "Unpack a list": lambda f: f.gather([]),
}


@pytest.mark.parametrize("message", MISTAKES)
async def test_a_mistake_is_named(message, tmp_path):
    @flow
    async def wrong(flow: Flow):
        return await MISTAKES[message](flow)

    async with App(tmp_path / "db") as app:
        with pytest.raises(TurnFailed, match=message) as raised:
            await run(app, wrong)
    assert raised.value.code == "flow_invalid"


async def test_a_flows_own_result_and_exception(tmp_path):
    @flow
    async def wrong(flow: Flow, how: str) -> int:
        return {"type": "many", "json": object()}[how]

    async with App(tmp_path / "db") as app:
        for how, code in [("type", "flow_invalid"), ("json", "flow_invalid"), ("", "flow_failed")]:
            with pytest.raises(TurnFailed, match="flow wrong") as raised:
                await run(app, wrong, how or "other")
            assert raised.value.code == code


async def test_a_timeout_of_asyncios_is_not_ignored(tmp_path):
    @flow
    async def timed(flow: Flow):
        async with asyncio.timeout(60):
            await flow.sleep("nap", 0)

    async with App(tmp_path / "db") as app:
        with pytest.raises(TurnFailed, match="inside a task"):
            await run(app, timed)


async def test_a_loop_without_end_meets_the_limit(tmp_path):
    @flow
    async def endless(flow: Flow):
        for n in range(10**9):
            await flow.step(f"step {n}", abs, n)

    async with App(tmp_path / "db", limits=Limits(operations_per_flow=20)) as app:
        with pytest.raises(TurnFailed, match="'step 20' is past the 20"):
            await run(app, endless)


def test_what_cannot_be_a_flow():
    async def three(flow, prompt, more): ...

    for function, why in [(lambda flow: 1, "async def"), (three, "at most the prompt")]:
        with pytest.raises(DefinitionError, match=why):
            flow(function)


def version(before, done):
    @flow(id="publish")
    async def publish(flow: Flow):
        await before(flow)
        await flow.ask("ok?", "?")
        await flow.step("publish", done.append, "published")

    return publish


async def resumed(database, old, new, done):
    async with App(database) as app:
        session, turn = await started(app, version(old, done))
        ticket = await ticket_of(session, turn)
    async with App(database, experts=[version(new, done)]) as app:
        session = await app.get_session(session.id)
        await session.submit_result(ticket.id, "Yes")
        await (await session.get_turn(turn.id)).result()


@pytest.mark.parametrize(
    ("how", "new"),
    [
        ("now has other arguments", lambda f: f.step("draft", repr, "two")),
        ("was repr, and is now ascii", lambda f: f.step("draft", ascii, "one")),
        ("was a step, and is now a sleep", lambda f: f.sleep("draft", 0)),
    ],
)
async def test_a_changed_operation_fails_a_waiting_run(database, how, new):
    done = []
    with pytest.raises(TurnFailed, match=f"'draft' {how}.*a new key") as raised:
        await resumed(database, lambda f: f.step("draft", repr, "one"), new, done)
    assert (raised.value.code, done) == ("flow_changed", [])


async def test_new_code_may_add_and_drop_keys(database):
    done = []
    old, new = (lambda f, key=key: f.step(key, done.append, key) for key in ("old", "new"))
    await resumed(database, old, new, done)
    assert done == ["old", "new", "published"]


async def test_new_code_may_arrive_while_a_step_runs(database):
    began, release, done = asyncio.Event(), asyncio.Event(), []

    async def slow():
        began.set()
        await release.wait()

    def deployed():
        @flow(id="deployed")
        async def function(flow: Flow):
            await flow.gather(flow.step("slow", slow), flow.ask("ok?", "?"))
            await flow.step("last", done.append, "last")

        return function

    async with App(database) as app:
        session, turn = await started(app, deployed())
        await began.wait()
        await app.resume_session(deployed(), session.id)
        await session.submit_result((await session.list_tickets())[0].id, "Yes")
        async for event in session.subscribe_events():
            if event.type == "flow.advanced" and event.read:
                break
        release.set()
        await turn.result()
    assert done == ["last"]
