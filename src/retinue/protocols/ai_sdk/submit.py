"""What is new in a request, as commands that commit whole or not at all. The rest is history."""

from collections.abc import Iterator, Sequence

from retinue.core import commands as c
from retinue.core.content import Content
from retinue.core.errors import RequestConflict
from retinue.core.facts import Fact, RunQueued, Ticket
from retinue.protocols.ai_sdk import versions
from retinue.protocols.ai_sdk.models import ChatRequest, UIMessage
from retinue.protocols.ai_sdk.parts import answer_in
from retinue.protocols.ai_sdk.versions import Version
from retinue.server.context import Call
from retinue.service import commands, going_back, marks
from retinue.service.marks import Mark
from retinue.service.session import SessionService, Writes


async def send_answers(call: Call, session: SessionService, message: UIMessage) -> None:
    async def build() -> Sequence[c.Command]:
        return _answers(call, session.tickets(), [message])

    await session.submit(build)


def new_prompt(call: Call, request: ChatRequest, content: Content) -> c.Prompt:
    prompt = commands.prompt(content)
    return commands.with_options(prompt, request.context, "queue", call.server.limits)


async def send_prompt(
    call: Call, session: SessionService, request: ChatRequest, prompt: c.Prompt
) -> str:
    """The id of the turn that answers the message: for a repeat, the one that already does."""
    new = Version(request.subject.id, prompt.run_id, versions.digest_of(prompt.content))
    earlier: Version | None = None
    turn_id, floor = prompt.run_id, 0

    async def build() -> list[c.Command]:
        nonlocal earlier, turn_id, floor
        earlier = await versions.latest(session, new.message_id)
        if earlier and _repeats(session, request, earlier, new):
            turn_id = earlier.turn_id
            return []
        turn_id, floor = prompt.run_id, (await marks.present(session)).floor
        if earlier is None:
            return [*_for_tickets(call, session, request), prompt]
        rewind = await going_back.rewind(session, await session.find_turn(earlier.turn_id))
        return [*map(c.Interrupt, reversed(session.state.turns)), rewind, prompt]

    def statements(facts: list[Fact]) -> Writes:
        for fact in facts:
            if isinstance(fact, RunQueued) and fact.run_id == new.turn_id:
                mark = Mark(new.turn_id, floor, fact.cursor)
                return versions.saving(session.id, new, mark, is_first=earlier is None)
        return []

    await session.submit(build, statements)
    return turn_id


def _repeats(session: SessionService, request: ChatRequest, earlier: Version, new: Version) -> bool:
    """Nothing tells a second wish to regenerate from the first's repeat, but that it has ended."""
    is_same = earlier.digest == new.digest
    if request.trigger == "regenerate-message":
        return is_same and earlier.turn_id in session.state.turns
    if request.message_id == new.message_id:  # That is how the SDK sends an edit.
        return is_same
    if is_same or earlier.digest is None:
        return True
    raise RequestConflict(
        f"The message id {new.message_id!r} was used for other content. Use a new id or, to edit "
        "the message, send its id as messageId."
    )


def _for_tickets(call: Call, session: SessionService, request: ChatRequest) -> Iterator[c.Command]:
    """A user who writes on, and leaves their tickets unanswered, has given that turn up."""
    may_approve = call.confinement is None or call.confinement.may_approve
    theirs = [ticket for ticket in session.tickets() if may_approve or ticket.kind != "approval"]
    yield from (answers := _answers(call, theirs, request.messages))
    if theirs and not answers and (turn := session.state.turn):
        yield c.Interrupt(turn.id)


def _answers(
    call: Call, tickets: Sequence[Ticket], messages: Sequence[UIMessage]
) -> list[c.Answer]:
    """An answer to a ticket that has closed is history, and the stream says how it closed."""
    calls = {part.tool_call_id: part for message in messages for part in message.parts}
    return [
        answer
        for ticket in tickets
        if (part := calls.get(ticket.id))
        and (answer := answer_in(part, ticket, call.key.id, call.server.limits))
    ]
