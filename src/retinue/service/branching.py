"""What a branch begins with: its source's messages, settings, inputs and, if asked, files."""

from msgspec.structs import replace

from retinue.catalog import work
from retinue.catalog.mounted_files import MountedFiles
from retinue.core.budget import capped
from retinue.core.errors import (
    Refused,
)
from retinue.core.facts import (
    AsyncToolsEnabled,
    BudgetSet,
    Fact,
    HooksRequired,
    Snapshot,
    WorkspaceSaved,
)
from retinue.core.manifest import Manifest, Unconfined
from retinue.core.state import State
from retinue.engine.live import LiveSession
from retinue.service.history import inheritance
from retinue.service.inputs import Inputs
from retinue.service.opening import Opening
from retinue.service.reading import SessionReader
from retinue.store.ids import new_id
from retinue.store.snapshots.working_copy import WorkingCopy
from retinue.threads import to_thread
from retinue.workspace.layout import Layout


async def prepare_branch(
    source: SessionReader,
    after_turn: str | None,
    id: str,
    inputs: Inputs,
    max_budget: float | None,
    *,
    workspace: bool,
) -> Opening:
    """`inputs` are those of the source's owner."""
    old, until = source.state, await _end_of(source, after_turn)
    binding = replace(
        source.binding,
        created_at=source.now(),
        branched_from=source.id,
        metadata=source.binding.metadata_at(old),
    )
    manifest = replace(await inputs.manifest(source.live), revision=0)
    budget = capped(old.budget, max_budget)
    facts = await inheritance(source.live, until)
    facts += [HooksRequired(old.input_hooks)] if old.input_hooks else []
    facts += [BudgetSet(budget)] if budget else []
    facts += [AsyncToolsEnabled()] if old.async_tools else []
    facts += await _inherited_workspace(source.live, until, manifest, id) if workspace else []
    also = await MountedFiles(inputs.catalog).branching(source.id, id) if manifest.inputs else []
    also += await work.branching(inputs.catalog.scope, source.id, id) if binding.stored else []
    state = State(
        id,
        replace(old.root, id=new_id("thr")),
        head=1 + len(facts),
        budget=budget,
        input_hooks=old.input_hooks,
        async_tools=old.async_tools,
    )
    return Opening(binding, manifest, facts, state, also=also)


async def _end_of(source: SessionReader, turn_id: str | None) -> int:
    """The cursor up to which a branch inherits."""
    if (root := source.state.root).stateful:
        why = f"The {root.runtime} runtime keeps its own conversation, which cannot be branched."
        raise Refused(f"{why} Start a new session.", code="runtime_unsupported")
    if turn_id is None:
        return source.state.head
    if (ended := (await source.find_turn(turn_id)).ended) is None:
        message = f"Turn {turn_id} has not ended. Wait for it, or interrupt it."
        raise Refused(message, code="turn_not_ended")
    return ended


async def _inherited_workspace(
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
