"""Watching a session: its facts as they commit and, for those who want them, its deltas."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from itertools import groupby

from msgspec.structs import replace

from retinue.core.facts import Fact
from retinue.core.output import Delta
from retinue.core.state import State
from retinue.engine.feed import Draft, Feed
from retinue.engine.live import WITHIN_RUN, LiveSession


async def follow(
    session: LiveSession, after: int, *, deltas: bool = False
) -> AsyncGenerator[Fact | Delta]:
    """Every fact past a cursor, once each and in order, until the session is closed.

    Deltas come only while the follower has seen every fact. One that falls behind gets them joined
    together or, once their step has ended, not at all.
    """
    feed, cursor = session.feed, after
    seen: dict[Draft, int] = {}
    with _following(session):
        await session.refresh()
        while True:
            session.check()
            if cursor < (head := session.state.head):
                if recent := feed.recent_after(cursor):
                    for fact in recent:
                        yield fact
                else:
                    async for fact in session.store.facts.scan(session.id, cursor, head):
                        yield fact
                cursor = head
            elif session.state.closed:
                return
            elif deltas and (fresh := _unseen(feed, seen)):
                for delta in fresh:
                    yield delta
            else:
                await (feed.moved if deltas else feed.committed).wait(session.clock)


async def wait_until(session: LiveSession, holds: Callable[[State], bool]) -> State:
    with _following(session):
        if not session.holding:
            await session.refresh()
        while not holds(session.state):
            session.check()
            await session.feed.committed.wait(
                session.clock, only_if=lambda: session.gone or holds(session.state)
            )
    return session.state


@contextmanager
def _following(session: LiveSession) -> Iterator[None]:
    feed, by_run = session.feed, WITHIN_RUN.get()
    feed.followers += 1
    if by_run:
        session.add_dependent()
    try:
        yield
    finally:
        session.dependents -= by_run
        feed.followers -= 1
        if not feed.followers:
            feed.recent.clear()


def _unseen(feed: Feed, seen: dict[Draft, int]) -> list[Delta]:
    counts = {draft: seen.get(draft, 0) for draft in feed.drafts.values()}
    seen.clear()
    fresh = []
    for draft, count in counts.items():
        seen[draft] = draft.count
        for channel, group in groupby(draft.since(count), key=lambda delta: delta.channel):
            alike = list(group)
            if channel != "progress":
                alike = [replace(alike[0], text="".join(delta.text for delta in alike))]
            fresh += alike
    return fresh
