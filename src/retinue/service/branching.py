"""Giving a branch the files that its source had."""

from msgspec.structs import replace

from retinue.core.errors import Refused
from retinue.core.facts import Fact, Snapshot, WorkspaceSaved
from retinue.core.manifest import Manifest, Unconfined
from retinue.engine.live import LiveSession
from retinue.store.snapshots.working_copy import WorkingCopy
from retinue.threads import to_thread
from retinue.workspace.layout import Layout


async def inherited_workspace(
    source: LiveSession, until: int, manifest: Manifest, branch_id: str
) -> list[Fact]:
    """The branch gets objects of its own, so that either session can be deleted whole."""
    store = source.store
    if store.storage is None or store.copies is None:
        why = "Only a database with storage keeps each turn's workspace."
        raise Refused(f"{why} Branch without it, or see App(storage=).", code="no_snapshots")
    if isinstance(manifest.environment, Unconfined):
        why = "A local workspace is your own folder, and has no snapshots."
        raise Refused(f"{why} Branch without it: the branch works there too.", code="no_snapshots")
    if (snapshot := await _snapshot_at(source, until)) is None:
        return []
    async with store.copies.locked(branch_id) as copy:
        layout = Layout(copy.folder, manifest.environment)
        theirs = WorkingCopy(store.storage, source.id, copy.folder)
        await theirs.restore(snapshot, lambda path: path.partition(b"/")[0] != b"homes")
        await to_thread(_restart_revisions, layout)
        copy.start_afresh()
        own = await copy.save()
    return [WorkspaceSaved(own)] if own else []


async def _snapshot_at(source: LiveSession, until: int) -> Snapshot | None:
    found = None
    async for fact in source.store.facts.scan(source.id, 0, until, thread_id=source.state.root.id):
        found = fact.snapshot if isinstance(fact, WorkspaceSaved) else found
    return found


def _restart_revisions(layout: Layout) -> None:
    """The branch's manifest is its source's latest, and counts from 0 again."""
    if ledger := layout.read_ledger():
        layout.write_ledger(replace(ledger, revision=-1))
