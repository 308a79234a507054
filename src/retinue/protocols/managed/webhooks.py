"""A session's commits as webhook events. They follow from the events that its stream shows."""

from collections import deque
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from hashlib import sha256

from retinue.catalog.listeners import Notice
from retinue.core.errors import SessionNotFound
from retinue.core.facts import Fact
from retinue.protocols.managed.events.encode import Encoded, encode
from retinue.server.notices import SYNONYMS
from retinue.service.tenancy import Tenancy
from retinue.views.fold import Fold

SESSIONS_KEPT = 64

_OF_SESSION = {
    "session.status_running": ["status_run_started"],
    "session.status_idle": ["status_idled"],
    "session.status_rescheduled": ["status_rescheduled"],
    "session.status_terminated": ["status_terminated", "archived"],
    "session.updated": ["updated"],
    "span.outcome_evaluation_end": ["outcome_evaluation_ended"],
}
_OF_MEMBER = {
    "session.thread_created": "thread_created",
    "session.thread_status_idle": "thread_idled",
    "session.thread_status_terminated": "thread_terminated",
}


@dataclass
class _Commit:
    """`fold` has read it. `unsent` lets a retry go on from the notice that failed."""

    start: int
    end: int
    fold: Fold
    unsent: deque[Notice]


class Translator:
    """A commit's notices all come with its first fact."""

    def __init__(self, tenancy: Tenancy) -> None:
        self._tenancy = tenancy
        self._last: dict[str, _Commit] = {}  # by session, so that no turn is replayed for each

    async def __call__(self, session_id: str, fact: Fact) -> AsyncGenerator[Notice]:
        commit = self._last.pop(session_id, None)
        if commit is None or not commit.start <= fact.cursor <= commit.end:
            try:
                commit = await self._read(session_id, fact, commit)
            except SessionNotFound:
                return
        self._last[session_id] = commit
        if len(self._last) > SESSIONS_KEPT:
            del self._last[next(iter(self._last))]
        while commit.unsent and fact.cursor == commit.start:
            yield commit.unsent[0]
            commit.unsent.popleft()

    async def _read(self, session_id: str, fact: Fact, last: _Commit | None) -> _Commit:
        session = await self._tenancy.session(session_id)
        start, end = await session.commit_around(fact.cursor)
        fold = last.fold if last and last.end == start - 1 else await session.fold_at(start - 1)
        events = [event async for event in session.events(start - 1, end, fold)]
        root_id = session.state.root.id
        happenings = [("created", dict[str, str]())] if start == 1 else []
        for event in encode(events, root_id, ""):
            happenings += _happenings(event, root_id)
        notices = deque[Notice]()
        for n, (what, ids) in enumerate(happenings):
            for type in filter(None, (f"session.{what}", SYNONYMS.get(f"session.{what}"))):
                id = sha256(f"{start} {n} {type} {session_id}".encode()).hexdigest()[:24]
                notices.append(Notice(f"whe_{id}", type, fact.at, {"session_id": session_id} | ids))
        return _Commit(start, end, fold, notices)


def _happenings(event: Encoded, root_id: str) -> Iterator[tuple[str, dict[str, str]]]:
    for what in _OF_SESSION.get(event.type, ()):
        yield what, {}
    if event.type == "session.status_idle":
        if (why := event.fields["stop_reason"]["type"]) in ("requires_action", "budget_reached"):
            yield why, {}
    elif event.type in _OF_MEMBER and event.shared and event.thread_id != root_id:
        yield _OF_MEMBER[event.type], {"session_thread_id": event.thread_id}
