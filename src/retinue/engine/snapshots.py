"""With storage, the log says what is in a workspace: a call commits with the snapshot it made."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from retinue.core import commands as c
from retinue.core.errors import Refused, StorageError
from retinue.core.state import State
from retinue.engine.live import Fenced, LiveSession
from retinue.store.snapshots.working_copy import WorkingCopy

log = logging.getLogger(__name__)

Persist = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]

POLL_INTERVAL = 0.25


@asynccontextmanager
async def restored(session: LiveSession) -> AsyncIterator[None]:
    """Inside, the session's folder has its last snapshot, and no other is being taken."""
    if (copies := session.store.copies) is None:
        yield
        return
    async with copies.locked(session.id) as copy:
        is_current = _is_current(session, copy)  # First, so that a later loss is not restored over.
        if _is_lost(session, copy):
            raise StorageError(f"{copy.folder} was removed while it was in use. Try again.")
        if not is_current:
            await copies.vacate(session.id)
            await copy.restore(session.state.snapshot)
        copy.epoch = session.epoch
        yield


@asynccontextmanager
async def saving(session: LiveSession) -> AsyncIterator[None]:
    """Around the application's own change, which is then committed as a call's would be.

    It waits while another process drives the session, since that one's folder is ahead of the log.
    """
    if (copies := session.store.copies) is None:
        yield
        return
    await _until_not_driven_elsewhere(session)
    async with restored(session):
        used = copies.find(session.id)
        restores = used.restores if used else 0
    yield

    def check() -> None:
        is_same = copy is used and copy.restores == restores and copy.is_on_disk
        if not (is_same and copy.follows(session.state.snapshot)):
            raise Refused(
                f"Another process changed the workspace of session {session.id} meanwhile, so the "
                "files of this change were not kept. Make it again.",
                code="workspace_changed",
            )

    async def prepare() -> c.Command:
        check()
        if _is_driven_elsewhere(session):
            raise _DrivenElsewhere
        return c.SaveWorkspace(snapshot) if snapshot else c.Tick()

    while True:
        await _until_not_driven_elsewhere(session)
        async with copies.locked(session.id) as copy:
            check()
            snapshot = await copy.save()
            with suppress(_DrivenElsewhere):
                await session.commit(prepare)
                return


class _DrivenElsewhere(Exception):
    pass


def _is_driven_elsewhere(session: LiveSession) -> bool:
    return session.lease.holder is not None and not session.holding


async def _until_not_driven_elsewhere(session: LiveSession) -> None:
    await session.refresh()
    while _is_driven_elsewhere(session):
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_INTERVAL):
                await session.feed.committed.wait(session.clock)
        await session.refresh()


def needs_snapshot(session: LiveSession, command: c.Command) -> bool:
    copies = session.store.copies
    return bool(copies and copies.find(session.id)) and _ends_effects(command, session.state)


def _ends_effects(command: c.Command, state: State) -> bool:
    """Whether it tells of a call, or of a harness's step, that may have written files."""
    match command:
        case c.Batch():
            return any(_ends_effects(each, state) for each in command.commands)
        case c.RecordReply() | c.RecordFault():
            return (run := state.at_step(command.run_id, command.step)) is not None and run.in_step
    return isinstance(command, c.RecordResult | c.EndCall)


async def commit_with_snapshot(
    session: LiveSession, command: c.Command, epoch: int, persist: Persist
) -> None:
    assert session.store.copies is not None
    async with session.store.copies.locked(session.id) as copy:

        async def with_snapshot() -> c.Command:
            if session.epoch != epoch or _is_lost(session, copy):
                raise Fenced
            if copy.epoch != epoch and not _is_current(session, copy):
                return command  # It is an earlier driver's folder, which no call has used since.
            snapshot = await copy.save()
            if _is_lost(session, copy) or not _is_current(session, copy):
                return await with_snapshot()
            return c.Batch((c.SaveWorkspace(snapshot), command)) if snapshot else command

        while True:
            whole = await persist(with_snapshot)
            try:
                await persist(partial(session.commit, whole, epoch=epoch))
                return
            except Refused as refusal:  # A cancelled call's commit was still on its way.
                if refusal.code != "workspace_changed":
                    raise


def _is_current(session: LiveSession, copy: WorkingCopy) -> bool:
    return copy.follows(session.state.snapshot) and copy.is_on_disk


def _is_lost(session: LiveSession, copy: WorkingCopy) -> bool:
    """A folder that goes under a driver takes its calls' writes with it, as a crash would."""
    if lost := session.holding and copy.epoch == session.epoch and not _is_current(session, copy):
        log.warning("Session %s has lost %s, and will be recovered", session.id, copy.folder)
        session.abandon()
    return lost
