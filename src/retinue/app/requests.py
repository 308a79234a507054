"""Prompts and answers, which are safe to repeat because each is looked up before it is decided."""

from msgspec.structs import replace

from retinue.core.commands import Answer, Command, Prompt, Tick
from retinue.core.content import Content
from retinue.core.errors import RequestConflict
from retinue.core.facts import RunQueued
from retinue.engine.live import LiveSession
from retinue.engine.tracing.traces import current_trace
from retinue.store.ids import new_id
from retinue.store.index import RunEntry


async def send_prompt(live: LiveSession, content: Content, request_id: str | None) -> RunEntry:
    prompt = Prompt(new_id("run"), request_id or new_id("req"), content, current_trace())
    earlier: RunEntry | None = None

    async def unless_repeated() -> Command:
        nonlocal earlier
        earlier = await _earlier_turn(live, prompt)
        return prompt if earlier is None else Tick()

    facts = await live.commit(prompt if request_id is None else unless_repeated)
    return earlier or RunEntry(
        prompt.run_id, live.state.root.id, prompt.request_id, facts[0].cursor
    )


async def answer_ticket(live: LiveSession, answer: Answer) -> None:
    await live.commit(lambda: looked_up(live, answer))


async def looked_up(live: LiveSession, answer: Answer) -> Answer:
    """The answer, with how its ticket closed if it has."""
    if any(ticket.id == answer.ticket_id for ticket in live.state.tickets()):
        return answer
    return replace(answer, earlier=await live.store.index.ticket_closing(live.id, answer.ticket_id))


async def _earlier_turn(live: LiveSession, prompt: Prompt) -> RunEntry | None:
    entry = await live.store.index.request(live.id, prompt.request_id)
    if entry is not None:
        queued = await live.store.facts.at(live.id, entry.opened)
        if not isinstance(queued, RunQueued) or queued.content != prompt.content:
            raise RequestConflict(
                f"The request id {prompt.request_id!r} was used for another prompt, in turn "
                f"{entry.id}. Send the same content again, or use a new id."
            )
    return entry
