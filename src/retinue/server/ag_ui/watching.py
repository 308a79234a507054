"""One AG-UI run: the log from a mark on, until its turn ends or only a ticket can move it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from ag_ui import core as ui

from retinue.core.facts import RunQueued
from retinue.core.output import Delta
from retinue.core.scheduling import has_work
from retinue.engine.following import follow
from retinue.engine.live import LiveSession
from retinue.server.ag_ui import marks
from retinue.server.ag_ui.copy import Copy
from retinue.server.ag_ui.marks import Mark
from retinue.server.ag_ui.messages import conversation
from retinue.server.ag_ui.news import News
from retinue.server.ag_ui.outcomes import Outcome
from retinue.server.ag_ui.projection import Projection


async def watch(
    live: LiveSession, input: ui.RunAgentInput, mark: Mark, news: News
) -> AsyncGenerator[ui.BaseEvent]:
    """A replay goes on past tickets that have since closed, so no client runs a call again."""
    copy, outcome = Copy(input), Outcome(input, mark.turn_id)
    projection, cursor = Projection(copy), mark.position
    replies, run_ids = list[ui.Message](), set[str]()
    async for fact in live.store.facts.scan(live.id, mark.floor, cursor):
        run_ids |= {fact.run_id} if isinstance(fact, RunQueued) else set()
        if fact.run_id in run_ids:  # Not what an older turn did while these were queued.
            replies += projection.recall(fact)
            outcome.recall(fact)
    brought = len(news.message_ids) + sum(ticket.kind == "result" for ticket in news.answered)
    projection.stale = not news or copy.differs(replies, run_ids, brought)

    async with aclosing(follow(live, cursor, deltas=True)) as sources:
        while True:
            if projection.stale:
                for event in projection.restate(await _conversation(live, cursor)):
                    yield event
            state = live.state
            if outcome.ended or (cursor == state.head and not has_work(state)):
                break
            source = await anext(sources)
            if not isinstance(source, Delta):
                cursor = source.cursor
                outcome.add(source)
            for event in projection.events(source):
                yield event

    tickets = [] if outcome.ended else state.tickets()
    for event in projection.close(tickets):
        yield event
    yield outcome.event(tickets, state.root.id)


async def _conversation(live: LiveSession, until: int) -> list[ui.Message]:
    names = {mark.position: id for id, mark in (await marks.of_messages(live)).items()}
    return await conversation(live.store.facts.scan(live.id, 0, until), names)
