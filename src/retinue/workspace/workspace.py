"""A workspace that has been built: its files, and what a sandbox is given of them."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from retinue.catalog.catalog import Catalog
from retinue.core.manifest import Manifest, PinnedFile, PinnedMemory, Sandboxed
from retinue.core.resolver import LASTING, SKILLS, WORKSPACE
from retinue.workspace.layout import Layout, Ledger
from retinue.workspace.mounts import Mount
from retinue.workspace.processes import Launch, own_variables
from retinue.workspace.sandbox import sandboxed
from retinue.workspace.tree import MOVED, Tree


class Workspace:
    """One that is `lasting` has, in a sandbox, `/tmp`, a home, and its memory stores as folders."""

    def __init__(
        self, layout: Layout, ledger: Ledger, manifest: Manifest, catalog: Catalog, lasting: bool
    ) -> None:
        self.layout, self.catalog, self.revision = layout, catalog, ledger.revision
        self.environment = layout.environment
        self.is_lasting = lasting
        self.has_lasting_folders = lasting and not layout.is_local
        stores = (entry for entry in manifest.inputs if isinstance(entry, PinnedMemory))
        self.stores = list(stores) if self.has_lasting_folders else []
        self._files = [entry for entry in ledger.mounted if isinstance(entry, PinnedFile)]
        self._locked = [store.mount for store in self.stores if store.access == "read_only"]
        mounts = [entry.mount for entry in (*ledger.mounted, *self.stores)]
        self.tree: Tree = replace(
            layout.tree_with([*mounts, *LASTING] if self.has_lasting_folders else mounts),
            read_only=[SKILLS, *(entry.mount for entry in self._files), *self._locked],
            hidden=_own_data(layout.root, catalog.scope.folder),
        )

    @contextmanager
    def command(
        self, argv: Sequence[str], more: Sequence[Mount] = (), *, network: bool = False
    ) -> Iterator[Launch]:
        """With no supervisor, so for a plain environment. Start it before leaving this block."""
        if not isinstance(self.environment, Sandboxed):
            yield Launch(argv, own_variables(), self.tree.root)
            return
        with self.mounts() as mounts:
            yield sandboxed(
                argv,
                [*mounts, *more],
                network=network or self.environment.network,
                hidden=self.catalog.scope.folder.parent,
            )

    @contextmanager
    def mounts(self) -> Iterator[list[Mount]]:
        """No source is a path that a command could have turned into a link.

        A mount point can be neither moved nor removed, so the folders above one that is read-only
        are made such.
        """
        tree, files = self.tree, list(filter(self._is_in_place, self._files))
        fixed = [entry.mount for entry in (*self._files, *self.stores)]
        above = {str(parent) for path in fixed for parent in PurePosixPath(path).parents} - {"."}
        folders = sorted({*tree.tops, *above, *(store.mount for store in self.stores)})
        with ExitStack() as closing:
            yield [
                Mount(tree.root, WORKSPACE, writable=True),
                Mount(tree.root / SKILLS, f"{WORKSPACE}/{SKILLS}"),
                *filter(None, (self._opened(path, closing) for path in folders)),
                *(Mount(self.catalog.files.path(f.file_id), _inside(f.mount)) for f in files),
            ]

    def _opened(self, path: str, closing: ExitStack) -> Mount | None:
        with suppress(*MOVED), self.tree.locate(path, links=False) as spot:
            closing.callback(os.close, descriptor := spot.open_folder())
            return Mount(
                self.tree.on_host(path), _inside(path), path not in self._locked, descriptor
            )
        return None

    def _is_in_place(self, entry: PinnedFile) -> bool:
        with suppress(*MOVED), self.tree.locate(entry.mount, links=False) as spot:
            return (info := spot.info()) is not None and stat.S_ISREG(info.st_mode)
        return False


def _inside(path: str) -> str:
    return path if path.startswith("/") else f"{WORKSPACE}/{path}"


def _own_data(root: Path, folder: Path) -> list[str]:
    """A local workspace may hold the data folder, with its key, and the SQLite file beside it."""
    if not folder.is_relative_to(root):
        return []
    path = folder.relative_to(root).as_posix()
    database = path.removesuffix("-files")
    return [path, database, f"{database}-wal", f"{database}-shm"]
