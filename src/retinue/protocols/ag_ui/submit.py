"""A run's new input as commands, which commit together with the run's mark or not at all."""

from collections.abc import Iterator

from ag_ui import core as ui
from msgspec.structs import replace

from retinue.core import commands as c
from retinue.core.errors import Refused, RequestConflict
from retinue.core.facts import Brief, Fact
from retinue.core.state import State
from retinue.protocols.ag_ui.decode import NewInput, new_in
from retinue.server.context import Call
from retinue.service import commands, marks
from retinue.service.marks import Mark
from retinue.service.session import SessionService, Writes


async def send(
    call: Call, session: SessionService, input: ui.RunAgentInput, brief: Brief
) -> tuple[Mark, NewInput]:
    """With nothing new it changes nothing, and the mark is the earlier run's or the present."""
    decided: list[tuple[Mark, NewInput]] = []
    blank = commands.prompt((), input.run_id)

    async def build() -> list[c.Command]:
        new = await new_in(call, session, input)
        earlier = (await marks.find(session, "run", input.run_id)).get(input.run_id)
        if new and earlier:
            raise RequestConflict(
                f"The runId {input.run_id!r} was used, and this run brings something new. "
                "Give it a new runId."
            )
        mark, first = earlier or await marks.present(session), list[c.Command]()
        if new.prompt:  # It goes first, so that all else that the commit leads to is streamed.
            prompt = replace(blank, content=new.prompt)
            mark = Mark(prompt.run_id, mark.floor, mark.position + 1)
            first += [prompt, c.SetBrief(prompt.run_id, brief)]
        decided.append((mark, new))
        return [*first, *_for_tickets(session.state, new, brief)]

    def statements(_: list[Fact]) -> Writes:
        mark, new = decided[-1]
        saved = [mark.saving(session.id, "message", id) for id in new.message_ids]
        return [*saved, mark.saving(session.id, "run", input.run_id)] if new else []

    await session.submit(build, statements)
    return decided[-1]


def _for_tickets(state: State, new: NewInput, brief: Brief) -> Iterator[c.Command]:
    yield from new.answers
    if not new or state.turn is None:
        return
    if ids := [ticket.id for ticket in new.unanswered if ticket.kind == "approval"]:
        message = f"The thread awaits approval of {', '.join(ids)}. Answer each in resume."
        raise Refused(message, code="interrupts_pending")
    if new.answered:
        yield c.SetBrief(state.turn.id, brief)
    open_ids = {ticket.id for ticket in new.answered}
    approves = any(a.outcome == "approved" and a.ticket_id in open_ids for a in new.answers)
    if new.prompt and new.unanswered and not approves:
        yield c.Interrupt(state.turn.id)  # The user has moved on, and the result will never come.
