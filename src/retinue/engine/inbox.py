"""Other processes' notices, taken in order for each session that somebody here is watching."""

from collections import deque
from contextlib import suppress

from retinue.core.errors import RetinueError
from retinue.dispatch.notices import Fragment, Moved, Notice
from retinue.engine.live import LiveSession
from retinue.engine.tasks import Tasks


class Inbox:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._unread: dict[str, deque[Notice]] = {}

    def add(self, session: LiveSession, notice: Notice) -> None:
        if (unread := self._unread.get(session.id)) is None:
            unread = self._unread[session.id] = deque()
            self._tasks.start(self._read(session, unread))
        if not unread or unread[-1] != notice:
            unread.append(notice)

    async def _read(self, session: LiveSession, unread: deque[Notice]) -> None:
        try:
            with suppress(RetinueError):  # The reconciler will catch it up.
                while unread:
                    notice = unread.popleft()
                    if isinstance(notice, Moved) or notice.head > session.state.head:
                        await session.refresh()
                    if isinstance(notice, Fragment) and _fits(session, notice):
                        session.feed.show(notice.delta)
        finally:
            del self._unread[session.id]


def _fits(session: LiveSession, fragment: Fragment) -> bool:
    """After a gap nothing more of a step fits, and followers wait for its committed value."""
    delta = fragment.delta
    if session.holding or (run := session.state.running(delta.run_id)) is None:
        return False
    if delta.call_id:
        return delta.call_id in run.calls
    return (run.step, session.feed.shown(run.id)) == (fragment.attempt, fragment.offset)
