"""Listeners and webhooks: at least once, in order, and in nobody's way."""

import asyncio
import subprocess
import sys
from collections import defaultdict
from datetime import timedelta

import pytest

from retinue import App, DefinitionError, Listener, ListenerInfo, Webhook
from retinue.app.edge import wiring_of
from retinue.testing import ManualClock, fast_forward
from tests.flows.support import echo, run, started
from tests.support.receiver import SECRET, Receiver

DESK, ENDED = echo("desk"), ["run.ended"]


class Heard(defaultdict):
    """Events by session. It fails for the sessions in `refused`."""

    def __init__(self):
        super().__init__(list)
        self.refused = set()

    async def __call__(self, session_id, event):
        if session_id in self.refused:
            raise RuntimeError("Not now")
        self[session_id].append(event)


async def backlog(app):
    return await wiring_of(app).store.db.read("SELECT * FROM deliveries")


async def test_each_event_from_when_it_was_named_whoever_commits(database):
    heard, clock = Heard(), ManualClock()
    listening = {"listeners": [Listener("all", heard)], "clock": clock}
    async with App(database, clock=clock) as plain:
        old, turn = await started(plain, DESK)
        await turn.result()
        assert await backlog(plain) == []
        before = len(await old.list_events())
        async with App(database, drive=False, **listening):
            pass
        await (await old.prompt("While nobody listens")).result()
        async with App(database, **listening) as one, App(database, **listening) as two:
            pairs = await asyncio.gather(*(started(x, DESK) for x in [plain, one, two] * 15))
            await asyncio.gather(*(turn.result() for _, turn in pairs))
            await fast_forward(one, 60)
            expected = {session.id: await session.list_events() for session, _ in pairs}
        assert heard == expected | {old.id: (await old.list_events())[before:]}
        assert await backlog(plain) == []


async def test_a_short_program_delivers_before_it_closes(database):
    heard = []
    listener = Listener("ends", lambda id, event: heard.append(event.type), types=ENDED)
    for _ in range(2):
        async with App(database, listeners=[listener]) as app:
            await run(app, DESK)
    assert heard == ENDED * 2


async def test_a_failure_holds_up_one_session_for_three_days_and_can_be_sent_again(database):
    heard = Heard()
    heard.refused.add("bad")
    async with App(
        database, listeners=[Listener("crm", heard, types=ENDED)], clock=ManualClock()
    ) as app:
        for id in "bad", "good":
            session = await app.create_session(DESK, session_id=id)
            for _ in range(3):
                await (await session.prompt("Hi")).result()
        await fast_forward(app, timedelta(days=2.99))
        assert (len(heard["good"]), heard["bad"]) == (3, [])
        assert await app.listeners.list() == [ListenerInfo("crm", 1, 1, 0)]
        await fast_forward(app, timedelta(days=0.02))
        assert await app.listeners.list() == [ListenerInfo("crm", 0, 0, 3)]
        lost = await app.listeners.list_undelivered("crm", limit=2)
        lost += await app.listeners.list_undelivered("crm", after=lost.next_cursor)
        assert {(x.session_id, x.error) for x in lost} == {("bad", "RuntimeError: Not now")}
        heard.refused.clear()
        await app.listeners.resend("crm")
        await fast_forward(app, 0)
        assert [event.cursor for event in heard["bad"]] == [x.cursor for x in lost]
        assert (len(lost), await backlog(app)) == (3, [])


async def test_deleting_a_session_or_a_listener_takes_its_backlog(database):
    async with App(database, listeners=[Listener("old", print)]):
        pass
    async with App(database) as app:
        sessions = [await app.create_session(DESK) for _ in range(2)]
        await app.delete_session(sessions[0].id)
        assert await app.listeners.list() == [ListenerInfo("old", 1, 0, 0)]
        await app.listeners.delete("old")
        await run(app, DESK)
        assert (await app.listeners.list(), await backlog(app)) == ([], [])


async def test_a_receiver_that_is_down_for_an_hour_misses_nothing(database):
    with Receiver() as ids, Receiver() as whole:
        ids.status = 503
        hooks = [
            Webhook("ids", ids.url, secret=SECRET, types=["model.replied", *ENDED]),
            Webhook("whole", whole.url, secret=SECRET, content=True),
        ]
        async with App(database, listeners=hooks, clock=ManualClock()) as app:
            session, turn = await started(app, DESK, "Private")
            await turn.result()
            await fast_forward(app, timedelta(hours=1))
            assert (ids.posts, 10 < ids.attempts < 16) == ([], True)
            ids.status = 200
            await fast_forward(app, timedelta(hours=1))
            events = await session.list_events()
    assert [post["type"] for _, post in ids.posts] == ["model.replied", *ENDED]
    assert ids.posts[-1][1]["data"]["turn_id"] == turn.id
    assert ("Private" in repr(ids.posts), ids.posts[-1][0]) == (False, whole.posts[-1][0])
    assert [post["data"]["event"] for _, post in whole.posts] == [dict(x) for x in events]


async def test_a_receiver_that_hangs_delays_no_run_and_no_other(database):
    with Receiver() as hung, Receiver() as well:
        hung.open.clear()
        hooks = [Webhook(x.url, x.url, secret=SECRET, types=ENDED) for x in (hung, well)]
        async with App(database, listeners=hooks, clock=(clock := ManualClock())) as app:
            await asyncio.gather(*(run(app, DESK) for _ in range(50)))
            await asyncio.to_thread(well.wait_until, lambda: len(well.posts) == 50)
            await asyncio.to_thread(hung.wait_until, lambda: hung.attempts == 32)
            clock.advance(31)  # These time out, and the other sessions get their turn.
            await asyncio.to_thread(hung.wait_until, lambda: hung.attempts == 50)
            hung.open.set()
            await fast_forward(app, 60)
            assert await backlog(app) == []


SENDER = """
import asyncio, sys
from retinue import App, Webhook
from tests.flows.support import echo, run

async def main(database, url, secret, runs):
    hook = Webhook("crm", url, secret=secret, types=["run.ended"])
    async with App(database, listeners=[hook], heartbeat_timeout=1) as app:
        desk = echo("desk")
        for _ in range(int(runs)):
            await run(app, desk)
        print("Committed", flush=True)
        await asyncio.Event().wait()

asyncio.run(main(*sys.argv[1:]))
"""


def test_none_is_lost_through_kill_9(database):
    with Receiver() as receiver:
        receiver.status = 500
        receiver.open.clear()
        for runs in 40, 0:
            command = [sys.executable, "-c", SENDER, database, receiver.url, SECRET, str(runs)]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as sender:
                try:
                    assert sender.stdout.readline() == b"Committed\n"
                    receiver.wait_until(
                        lambda runs=runs: (
                            receiver.attempts if runs else len(dict(receiver.posts)) == 40
                        )
                    )
                finally:
                    sender.kill()
            receiver.status = 200
            receiver.open.set()
    assert len({post["data"]["session_id"] for _, post in receiver.posts}) == 40


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: Listener("a", print, types=["run.end"]), "Did you mean `run.ended`"),
        (lambda: Listener("a", print, types="run.ended"), "is a list"),
        (lambda: Listener("a", "print"), "needs a function"),
        (lambda: Webhook("a", "example.com", secret=SECRET), "needs an http"),
        (lambda: Webhook("a", "http://example.com", secret="hunter2"), "24 to 64"),
        (lambda: Webhook("a", "http://example.com", secret=None), "24 to 64"),
        (lambda: App("db", listeners=[Listener("a", print)] * 2), "Two of"),
        (lambda: App("db", listeners=[print]), "must be a list of"),
    ],
)
def test_a_mistake_is_refused(make, why):
    with pytest.raises(DefinitionError, match=why):
        make()
