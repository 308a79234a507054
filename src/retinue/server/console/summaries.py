"""Sessions at a glance: what heads a session's page, and the rows of the list."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import structs

from retinue.app.listing import SessionInfo, session_info
from retinue.core import facts as f
from retinue.core.content import text_of
from retinue.core.status import SessionPhase
from retinue.server.console.formats import line
from retinue.server.context import Call
from retinue.server.managed.details import Details
from retinue.store.glimpses import first_facts
from retinue.store.sessions import SessionRecord
from retinue.store.store import Store

PAGE = 50
SEARCHED = 2000
"""Sessions that one request looks through. The next page goes on from there."""

_BATCH = 200
_OPENING_FACTS = 3  # The thread's opening, perhaps a budget, and then the first prompt.


@dataclass(frozen=True)
class Summary:
    """`title` is the one that it was given, or else how its first prompt begins, or else its id."""

    info: SessionInfo
    title: str
    agent: str

    def name_of(self, expert_id: str) -> str:
        """A stored agent's expert id is its agent id, which tells a reader nothing."""
        return self.agent if expert_id == self.info.expert_id else expert_id

    def mentions(self, words: str) -> bool:
        labels = (f"{name}={value}" for name, value in self.info.metadata.items())
        text = " ".join([self.title, self.agent, self.info.id, *labels]).casefold()
        return all(word in text for word in words.casefold().split())


async def summary_of(call: Call, session_id: str) -> Summary:
    await call.session(session_id)  # Another tenant's is not found.
    store = call.server.store
    [summary] = await _summarise(store, [await store.sessions.get(session_id)])
    return summary


async def find_sessions(
    call: Call, status: SessionPhase | None, words: str, before: int | None
) -> tuple[list[Summary], int | None]:
    """Newest first, with the `before` of the next page if there may be one."""
    store, found = call.server.store, list[Summary]()
    size = _BATCH if words else PAGE + 1
    for _ in range(SEARCHED // size):
        records = await store.sessions.page(call.tenant, status, {}, before, size)
        for record, summary in zip(records, await _summarise(store, records), strict=True):
            if summary.mentions(words):
                if len(found) == PAGE:
                    return found, before
                found.append(summary)
            before = record.key
        if len(records) < size:
            return found, None
    return found, before


async def _summarise(store: Store, records: Sequence[SessionRecord]) -> list[Summary]:
    if not records:
        return []
    keys, marks = [record.key for record in records], ", ".join("?" * len(records))
    sql = f"SELECT key, body FROM sessions JOIN session_details USING (id) WHERE key IN ({marks})"
    bodies = {row[0]: row[1] for row in await store.db.read(sql, *keys)}
    openings = {
        key: line(text_of(fact.content))
        for key, fact in reversed(await first_facts(store, keys, _OPENING_FACTS))
        if isinstance(fact, f.RunQueued)
    }

    def summary(record: SessionRecord) -> Summary:
        info, details = session_info(record), Details.decode(bodies.get(record.key))
        if details.metadata is not None:
            info = structs.replace(info, metadata=details.metadata)
        title = (details.title or "").strip() or openings.get(record.key) or info.id
        return Summary(info, title, details.agent.name if details.agent else info.expert_id)

    return list(map(summary, records))
