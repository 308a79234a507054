"""A run's news as commands, which commit together with the run's mark or not at all."""

from collections.abc import Iterator

from ag_ui import core as ui

from retinue.core import commands as c
from retinue.core.errors import Refused, RequestConflict
from retinue.core.facts import Brief, Fact
from retinue.core.state import State
from retinue.engine.live import LiveSession
from retinue.engine.traces import current_trace
from retinue.server.ag_ui import marks
from retinue.server.ag_ui.marks import Mark
from retinue.server.ag_ui.news import News, news_in
from retinue.server.context import Call
from retinue.store.database import Statement
from retinue.store.ids import new_id


async def send(
    call: Call, live: LiveSession, input: ui.RunAgentInput, brief: Brief
) -> tuple[Mark, News]:
    """Without news it changes nothing, and the mark is the earlier run's or else the present."""
    turn_id, trace = new_id("run"), current_trace()
    decided: list[tuple[Mark, News]] = []

    async def batch() -> c.Command:
        news, earlier = await news_in(call, live, input), await marks.of_run(live, input.run_id)
        if news and earlier:
            raise RequestConflict(
                f"The runId {input.run_id!r} was used, and this run brings something new. "
                "Give it a new runId."
            )
        mark, commands = earlier or await marks.present(live), list[c.Command]()
        if news.prompt:  # It goes first, so that all else that the commit leads to is streamed.
            mark = Mark(turn_id, mark.floor, mark.position + 1)
            prompt = c.Prompt(turn_id, input.run_id, news.prompt, trace)
            commands += [prompt, c.SetBrief(turn_id, brief)]
        decided.append((mark, news))
        return c.Batch((*commands, *_for_tickets(live.state, news, brief)))

    def statements(_: list[Fact]) -> list[Statement]:
        mark, news = decided[-1]
        saved = [mark.saving(live.id, "message", id) for id in news.message_ids]
        return [*saved, mark.saving(live.id, "run", input.run_id)] if news else []

    await live.commit(batch, also=statements)
    return decided[-1]


def _for_tickets(state: State, news: News, brief: Brief) -> Iterator[c.Command]:
    yield from news.answers
    if not news or state.turn is None:
        return
    if ids := [ticket.id for ticket in news.unanswered if ticket.kind == "approval"]:
        message = f"The thread awaits approval of {', '.join(ids)}. Answer each in resume."
        raise Refused(message, code="interrupts_pending")
    if news.answered:
        yield c.SetBrief(state.turn.id, brief)
    approves = any(a.outcome == "approved" and not a.earlier for a in news.answers)
    if news.prompt and news.unanswered and not approves:
        yield c.Interrupt(state.turn.id)  # The user has moved on, and the result will never come.
