"""One AG-UI run: the log from a mark on, until its turn ends or only a ticket can move it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import groupby

from ag_ui import core as ui

from retinue.protocols.ag_ui.client_copy import ClientCopy
from retinue.protocols.ag_ui.decode import NewInput
from retinue.protocols.ag_ui.encode import Encoder
from retinue.protocols.ag_ui.messages import conversation, reply_messages
from retinue.protocols.ag_ui.outcome import RunOutcome
from retinue.service import marks
from retinue.service.marks import Mark
from retinue.service.reading import SessionReader
from retinue.views.activity import session_activity
from retinue.views.events import Prompted, Replied
from retinue.views.fold import Fold


async def watch(
    session: SessionReader, input: ui.RunAgentInput, mark: Mark, new: NewInput
) -> AsyncGenerator[ui.BaseEvent]:
    """A replay goes on past tickets that have since closed, so no client runs a call again."""
    copy, outcome, fold = ClientCopy(input), RunOutcome(input, mark.turn_id), Fold()
    encoder, cursor = Encoder(copy), mark.position
    replies, run_ids = list[ui.Message](), set[str]()
    async for event in session.events(mark.floor, cursor, fold):
        encoder.recall(event)
        outcome.recall(event)
        if isinstance(event, Prompted):
            run_ids.add(event.run_id)
        elif isinstance(event, Replied):
            replies += reply_messages(event)
    brought = len(new.message_ids) + sum(ticket.kind == "result" for ticket in new.answered)
    if not new or copy.differs(replies, run_ids, brought):
        for encoded in encoder.restate(await _conversation(session, cursor)):
            yield encoded

    async with aclosing(session.follow(cursor, fold)) as updates:
        while not outcome.ended:
            state = session.state
            if cursor == state.head and session_activity(state).phase != "running":
                break
            _, cursor, events = await anext(updates)
            for at, of_one_fact in groupby(events, lambda event: event.cursor):
                for event in of_one_fact:
                    outcome.add(event)
                    for encoded in encoder.encode(event):
                        yield encoded
                if encoder.stale:
                    for encoded in encoder.restate(await _conversation(session, at)):
                        yield encoded
                if outcome.ended:  # The same commit may begin the next turn.
                    break

    tickets = [] if outcome.ended else state.tickets()
    for encoded in encoder.close(tickets):
        yield encoded
    yield outcome.event(tickets, session.state.root.id)


async def _conversation(session: SessionReader, until: int) -> list[ui.Message]:
    names = {mark.position: id for id, mark in (await marks.find(session, "message")).items()}
    return await conversation(session.events(0, until), names)
