"""Where in a session's log a client's runs and user messages took effect, by the client's ids."""

from typing import Literal, NamedTuple

from retinue.engine.live import LiveSession
from retinue.store.database import Statement
from retinue.store.facts import SESSION_KEY

_INSERT = f"""INSERT INTO client_ids (session, kind, id, turn, floor, position)
    VALUES ({SESSION_KEY}, ?, ?, ?, ?, ?)"""
_SELECT = f"""SELECT id, turn, floor, position FROM client_ids
    WHERE session = {SESSION_KEY} AND kind = ?"""


class Mark(NamedTuple):
    """A run shows the facts past `position`, up to the end of a turn. A prompt is at `position`.

    The facts past `floor` are enough to make sense of those: they hold every turn that was then
    unfinished or, if none was, the last.
    """

    turn_id: str
    floor: int
    position: int

    def saving(self, session_id: str, kind: Literal["run", "message"], id: str) -> Statement:
        return Statement(_INSERT, (session_id, kind, id, *self))


async def present(live: LiveSession) -> Mark:
    state = live.state
    if state.turn is not None:
        return Mark(next(reversed(state.turns)), state.turn.root.cursor - 1, state.head)
    for turn in reversed(await live.store.index.turns(live.id)):
        if turn.opened <= state.head:
            return Mark(turn.id, turn.opened - 1, state.head)
    return Mark("", state.head, state.head)


async def of_run(live: LiveSession, id: str) -> Mark | None:
    rows = await live.store.db.read(f"{_SELECT} AND id = ?", live.id, "run", id)
    return Mark(*rows[0][1:]) if rows else None


async def of_messages(live: LiveSession) -> dict[str, Mark]:
    rows = await live.store.db.read(_SELECT, live.id, "message")
    return {row[0]: Mark(*row[1:]) for row in rows}
