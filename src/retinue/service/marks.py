"""Where in a session's log a client's requests and messages took effect, by the client's ids."""

from typing import Literal, NamedTuple

from retinue.service.reading import SessionReader
from retinue.store import client_ids
from retinue.store.database import Statement

Kind = Literal["run", "message", "version"]


class Mark(NamedTuple):
    """A run shows the facts past `position`, up to the end of a turn. A prompt is at `position`.

    The facts past `floor` are enough to make sense of those: they hold every turn that was then
    unfinished or, if none was, the last.
    """

    turn_id: str
    floor: int
    position: int

    def saving(self, session_id: str, kind: Kind, id: str) -> Statement:
        return client_ids.insertion(session_id, kind, id, *self)


async def present(session: SessionReader) -> Mark:
    state = session.state
    if state.turn is not None:
        return Mark(next(reversed(state.turns)), state.turn.root.cursor - 1, state.head)
    for turn in await session.last_runs(state.root.id, state.head + 1, 1):
        return Mark(turn.id, turn.opened - 1, state.head)
    return Mark("", state.head, state.head)


async def find(session: SessionReader, kind: Kind, id: str | None = None) -> dict[str, Mark]:
    """All of a kind, or only the one with that id."""
    rows = await client_ids.find(session.live.store.db, session.id, kind, id)
    return {row[0]: Mark(*row[1:]) for row in rows}
