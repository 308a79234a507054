"""When a lasting sandbox ends: by what its session's log says, or once that has been quiet."""

from contextlib import aclosing, suppress

from retinue.core import facts as f
from retinue.core.errors import RetinueError, StorageError, is_damage
from retinue.core.status import Status
from retinue.engine.clock import Expired, Expiry, sleep_until
from retinue.engine.engine import Engine
from retinue.engine.following import follow
from retinue.engine.live import LiveSession
from retinue.workspace.sandboxes import Lasting, Sandboxes

OUTAGE_PAUSE = 1.0


async def watch(engine: Engine, sandboxes: Sandboxes, sandbox: Lasting) -> None:
    session = await engine.session(sandbox.session_id)
    sandbox.on_end = engine.in_background(_Watch(session, sandboxes, sandbox).run()).cancel


class _Watch:
    def __init__(self, session: LiveSession, sandboxes: Sandboxes, sandbox: Lasting) -> None:
        self._session, self._sandboxes, self._sandbox = session, sandboxes, sandbox
        self._cursor = session.state.head

    async def run(self) -> None:
        with suppress(Expired, RetinueError):
            async with Expiry(self._session.clock, self._deadline):
                await self._follow()
        self._sandbox.on_end = lambda: None
        await self._sandboxes.end(self._sandbox)

    def _deadline(self) -> float:
        session, sandbox = self._session, self._sandbox
        since = session.clock.now() if sandbox.users or session.holding else sandbox.used_at
        return since + session.limits.sandbox_idle

    async def _follow(self) -> None:
        session, clock = self._session, self._session.clock
        while True:
            try:
                async with aclosing(follow(session, self._cursor)) as facts:
                    async for fact in facts:
                        assert isinstance(fact, f.Fact)
                        if _ends(self._sandbox, fact):
                            break
                        self._cursor, self._sandbox.used_at = fact.cursor, clock.now()
                return
            except StorageError as error:
                if session.gone or is_damage(error):
                    raise
                await sleep_until(clock, clock.now() + OUTAGE_PAUSE)


def _ends(sandbox: Lasting, fact: f.Fact) -> bool:
    match fact:
        case f.RunEnded(status=Status.INTERRUPTED):
            return fact.run_id == fact.turn_id
        case f.SandboxStarted():
            return fact.sandbox_id != sandbox.id
    return isinstance(fact, f.RunRecovered | f.SessionEnded)
