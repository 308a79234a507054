"""A session whose unfinished turn has lost a blob, so that it cannot be loaded at all."""

import pytest

from retinue import App, SessionNotFound, StorageError
from retinue.app.edge import wiring_of
from retinue.testing import ManualClock
from tests.app.support import ECHO, begin
from tests.cluster.waiting import until
from tests.support.tenants import as_tenant

PROMPT = "long " * 10_000


async def damaged(database):
    """The ids of the session and its turn, and a way to restore the blob."""
    async with App(database, drive=False) as app:
        session, turn = await begin(app, ECHO, PROMPT)
        [blob] = [p for p in wiring_of(app).store.folder.glob("sessions/**/*") if p.is_file()]
    content = blob.read_bytes()
    blob.unlink()
    return session.id, turn.id, lambda: blob.write_bytes(content)


async def test_it_is_named_once_and_goes_on_when_restored(database, caplog):
    (id, turn_id, restore), clock = await damaged(database), ManualClock()
    async with App(database, experts=[ECHO], clock=clock, heartbeat_timeout=1) as app:
        await until(lambda: id in caplog.text)
        for _ in range(3):
            clock.advance(2)
            assert await app.run(ECHO, "others go on") == "OTHERS GO ON"
        with pytest.raises(StorageError):
            await app.resume_session(ECHO, id)
        assert [id in record.getMessage() for record in caplog.records].count(True) == 1
        restore()
        turn = await (await app.resume_session(ECHO, id)).get_turn(turn_id)
        assert await turn.result() == PROMPT.upper()


async def test_only_its_tenant_can_delete_it(database):
    id, _, _ = await damaged(database)
    async with App(database) as app:
        with pytest.raises(SessionNotFound):
            await as_tenant(app, "another").delete_session(id)
        await app.delete_session(id)
        assert list(await app.list_sessions()) == []
