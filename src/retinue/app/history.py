"""A session's messages, read back from its facts."""

from bisect import bisect_right

from msgspec import Struct

from retinue.core import facts as f
from retinue.core.content import Message
from retinue.core.context.history import History
from retinue.core.errors import InvalidInput, NotFound
from retinue.core.facts import Fact
from retinue.core.scope import Scope
from retinue.core.serialisable import Serialisable
from retinue.core.status import Status
from retinue.core.usage import Usage
from retinue.engine.live import LiveSession


class ThreadHistory(Struct, Serialisable, frozen=True):
    """The completed messages of one thread, oldest first."""

    thread_id: str
    expert_id: str
    messages: list[Message]


def accept_scope(scope: Scope | None) -> Scope:
    if scope is not None and not isinstance(scope, Scope):
        raise InvalidInput(f"Expected a Scope, such as Scope.all(), not {scope!r:.80}.")
    if scope is not None and scope.kind == "expert" and not isinstance(scope.id, str):
        raise InvalidInput(f"Scope.expert takes an id, not {scope.id!r:.80}.")
    return scope or Scope.root()


async def read_history(live: LiveSession, scope: Scope) -> list[ThreadHistory]:
    index, id = live.store.index, scope.id or ""
    match scope.kind:
        case "root":
            return [await _of_thread(live, live.state.root)]
        case "all" | "expert":
            threads = [thread for thread, _ in await index.threads(live.id)]
            return [await _of_thread(live, t) for t in threads if scope.id in (None, t.expert_id)]
        case "thread" if thread := await index.thread(live.id, id):
            return [await _of_thread(live, thread)]
        case "run" if run := await index.run(live.id, id):
            thread = await index.thread(live.id, run.thread_id) or live.state.root
            history = History()
            facts = live.store.facts.scan(live.id, run.opened - 1, run.ended, thread_id=thread.id)
            async for fact in facts:
                if fact.run_id == run.id:
                    history.add(fact)
            return [ThreadHistory(thread.id, thread.expert_id, history.messages)]
    raise NotFound(f"Session {live.id} has no {scope.kind} {scope.id!r:.80}. See its run trees.")


async def inheritance(live: LiveSession, until: int) -> list[Fact]:
    """The root thread's messages as of the last turn that had run to an end at a cursor, with
    the instructions that were added and the content that was withheld.

    They are to follow the fact that opens a new thread.
    """
    history, whole = History(), 0
    covering: dict[int, int] = {}
    instructions: list[Fact] = []
    withheld: list[f.ContentWithheld] = []
    async for fact in live.store.facts.scan(live.id, 0, until, thread_id=live.state.root.id):
        history.add(fact)
        ran_to_an_end = isinstance(fact, f.RunEnded) and fact.status is not Status.CANCELLED
        if ran_to_an_end or (
            isinstance(fact, f.MessageInherited | f.Summarised) and not fact.run_id
        ):
            whole = len(history.messages)
        match fact:
            case f.Summarised():  # No cut parts a batch, so this list is sorted enough.
                covering[fact.cursor] = 1 + bisect_right(history.cursors, fact.covers)
            case f.InstructionsAdded():
                instructions.append(f.InstructionsAdded(fact.text))
            case f.ContentWithheld():
                withheld.append(fact)
    messages = [
        f.Summarised(message.text, covering[cursor], covering[cursor], Usage())
        if cursor in covering
        else f.MessageInherited(message)
        for message, cursor in zip(history.messages[:whole], history.cursors, strict=False)
    ]
    covered = max(covering.values(), default=0)
    places = enumerate(history.cursors[:whole], start=2)
    moved = {cursor: new for new, cursor in places if new > covered}
    return [*messages, *instructions, *(_moved(fact, moved) for fact in withheld)]


def _moved(fact: f.ContentWithheld, moved: dict[int, int]) -> f.ContentWithheld:
    messages, attachments = (
        tuple(moved[cursor] for cursor in cursors if cursor in moved)
        for cursors in (fact.messages, fact.attachments)
    )
    return f.ContentWithheld(messages, attachments)


async def _of_thread(live: LiveSession, thread: f.Thread) -> ThreadHistory:
    history = History()
    async for fact in live.store.facts.scan(live.id, 0, live.state.head, thread_id=thread.id):
        history.add(fact)
    return ThreadHistory(thread.id, thread.expert_id, history.messages)
