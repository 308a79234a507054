"""Putting what a folder holds into storage. It can be repeated, and removes nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from retinue.core.decision import Decision, Moment
from retinue.core.errors import StorageError, is_damage
from retinue.core.facts import WorkspaceSaved
from retinue.store.database import Database
from retinue.store.snapshots.fetching import together
from retinue.store.snapshots.working_copy import WorkingCopy
from retinue.store.storage.objects import FILES, SESSIONS, SKILLS, Storage, session_folder
from retinue.store.store import LogCommit, Store

AT_ONCE = 8


@dataclass
class Moved:
    """`left` says, by session, why its workspace could not be moved."""

    files: int = 0
    workspaces: int = 0
    left: dict[str, str] = field(default_factory=dict)


async def move_files(db: Database, folder: Path, storage: Storage) -> Moved:
    moved, store, paths = Moved(), Store(db, folder, storage), _plain_files(folder)

    async def upload() -> None:
        for path in paths:
            await storage.put(path.relative_to(folder).as_posix(), path)
            moved.files += 1

    await together(upload, AT_ONCE)
    for (session_id,) in await db.read("SELECT session_id FROM workspaces"):
        own = folder / session_folder(session_id)
        if not (own / "mounted.json").exists():
            moved.left[session_id] = f"Its workspace at {own} is missing."
            continue
        try:
            await _save(store, WorkingCopy(storage, session_id, own))
            moved.workspaces += 1
        except StorageError as error:
            if not is_damage(error):
                raise
            moved.left[session_id] = str(error)
    return moved


def _plain_files(folder: Path) -> Iterator[Path]:
    for pattern in f"{FILES}/*", f"{SKILLS}/*", f"{SESSIONS}/*/blobs/*":
        yield from filter(os.path.isfile, folder.glob(pattern))


async def _save(store: Store, copy: WorkingCopy) -> None:
    """A closed session gets its fact too, and none seems to have been used just now."""
    record, state = await store.load(copy.session_id)
    copy.start_afresh(after=state.snapshot)
    if snapshot := await copy.save():
        d = Decision(state, Moment(record.updated_at))
        d.emit_at("", state.root.id, "", WorkspaceSaved(snapshot))
        lease, version = record.lease, record.version.after(d.facts)
        await store.append(LogCommit(d.facts, d.state, lease, lease, d.now, (), version))
