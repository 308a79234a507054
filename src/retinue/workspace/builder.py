"""Brings a workspace up to a revision of the manifest. It resolves nothing, and never goes back."""

import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import filelock
from msgspec.structs import replace

from retinue.catalog import manifests
from retinue.catalog.catalog import Catalog
from retinue.core.errors import Refused
from retinue.core.facts import RepositoryCheckedOut
from retinue.core.manifest import (
    Manifest,
    PinnedFile,
    PinnedMemory,
    PinnedRepository,
    PinnedSkill,
    at_each_mount,
)
from retinue.core.resolver import LASTING, OUTPUTS, SKILLS
from retinue.store.storage.folder import remove_now
from retinue.threads import to_thread
from retinue.workspace import mounting
from retinue.workspace.checkout import check_out
from retinue.workspace.layout import Layout, Ledger, Mounted

if TYPE_CHECKING:
    from retinue.workspace.addresses import AddressGuard


@dataclass
class WorkspaceBuilder:
    session_id: str
    layout: Layout
    catalog: Catalog
    guard: Callable[[], "AddressGuard"]
    record: Callable[[RepositoryCheckedOut], Awaitable[None]]
    _ledger: Ledger = Ledger()  # noqa: RUF009

    async def build(self, manifest: Manifest) -> Ledger:
        layout = self.layout
        if sys.platform == "win32":  # Paths are kept inside by opening them relative to folders.
            raise Refused(
                "Workspaces need Linux or macOS. On Windows, run Retinue under WSL.",
                code="workspace_failed",
            )
        try:
            ledger = await to_thread(layout.read_ledger)
            if ledger is not None and ledger.revision >= manifest.revision:
                return ledger
            await to_thread(layout.folder.mkdir, parents=True, exist_ok=True)
            async with filelock.AsyncFileLock(layout.folder / "build.lock"):
                ledger = await to_thread(layout.read_ledger)
                self._ledger = ledger or await self._create()
                if self._ledger.revision < manifest.revision:
                    await self._advance(manifest)
                return self._ledger
        except OSError as error:
            raise Refused(
                f"Cannot build the workspace at {layout.root}: {error}.", code="workspace_failed"
            ) from error

    async def make_lasting(self) -> None:
        layout = self.layout

        def make() -> None:
            for path in LASTING:
                (layout.system / path[1:]).mkdir(parents=True, exist_ok=True)
            if ledger := layout.read_ledger():
                layout.write_ledger(replace(ledger, is_lasting=True))

        async with filelock.AsyncFileLock(layout.folder / "build.lock"):
            await to_thread(make)

    async def _create(self) -> Ledger:
        """Make the empty workspace, unless there has been one before."""
        db, is_cache = self.catalog.scope.db, self.catalog.folder_is_cache
        if not is_cache and await manifests.has_workspace(db, self.session_id):
            raise Refused(
                f"The session's workspace at {self.layout.root} is missing. Restore it, or branch "
                "the session to go on in a fresh one.",
                code="workspace_lost",
            )
        await to_thread(self._make_folders)
        await to_thread(self.layout.write_ledger, Ledger())
        return Ledger()

    def _make_folders(self) -> None:
        layout = self.layout
        layout.root.mkdir(parents=True, exist_ok=True)
        for name in () if layout.is_local else (OUTPUTS, SKILLS):
            (layout.root / name).mkdir(exist_ok=True)

    async def _advance(self, manifest: Manifest) -> None:
        layout, scope = self.layout, self.catalog.scope
        inputs = [entry for entry in manifest.inputs if not isinstance(entry, PinnedMemory)]
        mounted: list[Mounted] = [*at_each_mount(inputs), *manifest.skills]
        wanted: dict[str, Mounted] = {entry.id: entry for entry in mounted}
        await to_thread(layout.drafts.mkdir, exist_ok=True)
        try:
            for entry in self._ledger.mounted:
                if entry.id not in wanted:
                    await self._remove(entry)
                elif (draft := layout.drafts / entry.id).exists():  # See `_check_out`.
                    await to_thread(mounting.move_in, layout, entry, draft)
            present = {entry.id for entry in self._ledger.mounted}
            for entry in wanted.values():
                if entry.id not in present:
                    await self._add(entry)
            await manifests.note_workspace(scope.db, scope.tenant, self.session_id)
            self._ledger = replace(self._ledger, revision=manifest.revision)
        finally:
            await to_thread(self._settle)

    def _settle(self) -> None:
        self.layout.write_ledger(self._ledger)
        drafts, mounted = self.layout.drafts, {entry.id for entry in self._ledger.mounted}
        for name in set(os.listdir(drafts)) - mounted:  # noqa: PTH208
            remove_now(drafts / name)
        with suppress(OSError):
            drafts.rmdir()

    async def _remove(self, entry: Mounted) -> None:
        users_own = isinstance(entry, PinnedRepository) or entry.id in self._ledger.found
        if not (self.layout.is_local and users_own):
            await to_thread(mounting.unmount, self.layout, entry)
        others = tuple(other for other in self._ledger.mounted if other is not entry)
        self._ledger = replace(self._ledger, mounted=others)

    async def _add(self, entry: Mounted) -> None:
        layout, catalog = self.layout, self.catalog
        match entry:
            case PinnedFile():
                source = catalog.files.path(entry.file_id)
                if not await to_thread(mounting.mount_file, layout, entry, source):
                    self._ledger = replace(self._ledger, found=(*self._ledger.found, entry.id))
                self._enter(entry)
            case PinnedSkill():
                source = catalog.skills.path(entry.version_id)
                await to_thread(mounting.mount_skill, layout, entry, source)
                self._enter(entry)
            case PinnedRepository():
                await self._check_out(entry)

    async def _check_out(self, entry: PinnedRepository) -> None:
        layout, catalog = self.layout, self.catalog
        draft, timeout = layout.drafts / entry.id, catalog.scope.limits.checkout_time
        await to_thread(mounting.check_free, layout, entry)
        await to_thread(remove_now, draft)
        secret = entry.credential_id and await catalog.credentials.secret(entry.credential_id)
        commit = await check_out(entry, secret, draft, self.guard(), timeout)
        await self.record(RepositoryCheckedOut(entry.mount, commit))
        # The ledger comes first, so that after a crash the draft is moved in, not cloned again.
        self._enter(entry)
        await to_thread(layout.write_ledger, self._ledger)
        await to_thread(mounting.move_in, layout, entry, draft)

    def _enter(self, entry: Mounted) -> None:
        self._ledger = replace(self._ledger, mounted=(*self._ledger.mounted, entry))
