"""The commands that retry a turn and that rewind a session, which both depend on the log."""

from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.commands import Command, Prompt, Rewind, SetBrief
from retinue.core.content import Content, Text
from retinue.core.errors import Refused
from retinue.core.facts import Brief
from retinue.core.status import Status
from retinue.service.reading import SessionReader
from retinue.store.index import RunEntry

GO_ON = (Text("Your last answer did not get through whole. Go on with the task."),)


async def retry(session: SessionReader, turn_id: str, new: Prompt) -> list[Command]:
    """`new` has the ids of the turn that is to go on with the other."""
    state = session.state
    [last] = await session.last_runs(state.root.id, state.head + 1, 1)
    if last.id != turn_id:
        why = f"Only a session's last turn can be retried, and that is {last.id}."
        raise Refused(f"{why} Send a prompt, or rewind.", code="not_last_turn")
    if state.turns:
        why = f"Turn {next(iter(state.turns))} has not ended. Wait for it, or interrupt it."
        raise Refused(why, code="turn_not_ended")
    turn = await session.turn_state(turn_id)
    if turn.root.status is Status.SUCCEEDED:
        why = f"Turn {turn_id} succeeded. To have it answered again, rewind and send its prompt."
        raise Refused(why, code="turn_succeeded")
    async for fact in session.facts(last.ended or 0, state.head, thread_id=state.root.id):
        if isinstance(fact, f.Rewound):
            why = f"Turn {turn_id} has been rewound. Send its prompt again."
            raise Refused(why, code="not_last_turn")
    content = await _still_to_say(session, last, turn.root.status)
    prompt = replace(new, content=content, context=turn.context, retry_of=turn_id)
    if turn.outcome:
        prompt = replace(prompt, outcome=turn.outcome.defined)
    return [prompt, *([SetBrief(new.run_id, turn.brief)] if turn.brief != Brief() else [])]


async def rewind(session: SessionReader, before: RunEntry) -> Rewind:
    """A turn that was queued behind another enters the conversation only when it starts."""
    state, queued = session.state, dict[str, str]()
    async for fact in session.facts(before.opened - 1, state.head, thread_id=state.root.id):
        if isinstance(fact, f.RunQueued):
            queued[fact.run_id] = fact.expert_id
        elif isinstance(fact, f.RunStarted) and fact.run_id in queued:
            return Rewind(before.id, fact.cursor, fact.speaker or queued[fact.run_id])
    return Rewind(before.id, state.head + 1, state.speaker)


async def _still_to_say(session: SessionReader, turn: RunEntry, status: Status) -> Content:
    """Nothing, unless the model would have nothing to answer."""
    queued, root = await session.fact(turn.opened), session.state.root
    if status is Status.CANCELLED and isinstance(queued, f.RunQueued):  # It never began.
        return queued.content
    if root.runtime == f.FLOW:
        return ()
    store = session.live.store
    messages = (await store.transcript(session.id, root.id, session.state.head)).messages
    answerable = ("user",) if root.stateful else ("user", "tool", "summary")
    return () if messages and messages[-1].role in answerable else GO_ON
