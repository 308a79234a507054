"""A session's messages, read back from its facts, and those that a new one begins with."""

from collections.abc import Sequence

from msgspec import Struct

from retinue.core import facts as f
from retinue.core.content import Message
from retinue.core.context.history import History
from retinue.core.errors import InvalidInput, NotFound, Refused
from retinue.core.facts import Fact
from retinue.core.limits import Limits
from retinue.core.scope import Scope
from retinue.core.serialisable import Serialisable
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.live import LiveSession
from retinue.threads import to_thread
from retinue.transcripts.acceptance import accept_history
from retinue.transcripts.inheritance import Source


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
    source = Source()
    async for fact in live.store.facts.scan(live.id, 0, until, thread_id=live.state.root.id):
        source.add(fact)
    return source.inheritance().first(source.whole).facts()


async def imported(history: Sequence[Message], team: LoadedTeam, limits: Limits) -> list[Fact]:
    """A conversation from elsewhere, checked. It is to follow the fact that opens a new thread."""
    if isinstance(history, list | tuple) and not history:
        return []
    if (root := team.root_thread()).stateful:
        why = f"The {root.runtime} runtime keeps its own conversation, so it takes no history."
        raise Refused(f"{why} Put what it needs in a prompt.", code="runtime_unsupported")
    facts = await to_thread(lambda: accept_history(history, limits, root.runtime).facts())
    return [fact for fact in facts if not isinstance(fact, f.HandedOff) or fact.to in team.speakers]


async def _of_thread(live: LiveSession, thread: f.Thread) -> ThreadHistory:
    history = History()
    async for fact in live.store.facts.scan(live.id, 0, live.state.head, thread_id=thread.id):
        history.add(fact)
    return ThreadHistory(thread.id, thread.expert_id, history.messages)
