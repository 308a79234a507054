"""A workspace that has been built: its files, and the way to run a command in it."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from retinue.catalog.catalog import Catalog
from retinue.core.manifest import PinnedFile, Sandboxed
from retinue.core.resolver import SKILLS, WORKSPACE
from retinue.workspace.layout import Layout, Ledger
from retinue.workspace.processes import Launch
from retinue.workspace.sandbox import sandboxed
from retinue.workspace.tree import PathRefused, Tree

_MOVED = (FileNotFoundError, NotADirectoryError, PathRefused)


class Workspace:
    def __init__(self, layout: Layout, ledger: Ledger, catalog: Catalog) -> None:
        self._environment = layout.environment
        self._catalog = catalog
        self._files = [entry for entry in ledger.mounted if isinstance(entry, PinnedFile)]
        read_only = [SKILLS, *(entry.mount for entry in self._files)]
        hidden = _own_data(layout.root, catalog.tenancy.folder)
        self.tree: Tree = replace(layout.tree, read_only=read_only, hidden=hidden)

    @contextmanager
    def command(
        self, argv: Sequence[str], binds: Sequence[str] = (), *, network: bool = False
    ) -> Iterator[Launch]:
        """Start it before leaving this block. `binds` are more of bubblewrap's options."""
        if not isinstance(self._environment, Sandboxed):
            env = {k: v for k, v in os.environ.items() if not k.startswith("RETINUE_")}
            yield Launch(argv, env, self.tree.root)
            return
        with ExitStack() as closing:
            folders = self._folders_of_files(closing)
            yield sandboxed(
                argv,
                [*self._binds(folders), *binds],
                network=network or self._environment.network,
                hidden=self._catalog.tenancy.folder.parent,
                pass_fds=list(folders.values()),
            )

    def _binds(self, folders: dict[str, int]) -> Iterator[str]:
        """No source is a path that a command could have turned into a link.

        A mount point can be neither moved nor removed, so the folders above a file are made such.
        """
        root = self.tree.root
        yield from ("--bind", str(root), WORKSPACE)
        yield from ("--ro-bind", str(root / SKILLS), f"{WORKSPACE}/{SKILLS}")
        for path, descriptor in folders.items():
            yield from ("--bind-fd", str(descriptor), f"{WORKSPACE}/{path}")
        for entry in filter(self._is_in_place, self._files):
            source = self._catalog.files.path(entry.file_id)
            yield from ("--ro-bind-try", str(source), f"{WORKSPACE}/{entry.mount}")

    def _folders_of_files(self, closing: ExitStack) -> dict[str, int]:
        above = {str(p) for e in self._files for p in PurePosixPath(e.mount).parents} - {"."}
        folders = {}
        for path in sorted(above):
            with suppress(*_MOVED), self.tree.locate(path, links=False) as spot:
                folders[path] = spot.open_folder()
                closing.callback(os.close, folders[path])
        return folders

    def _is_in_place(self, entry: PinnedFile) -> bool:
        with suppress(*_MOVED), self.tree.locate(entry.mount, links=False) as spot:
            return (info := spot.info()) is not None and stat.S_ISREG(info.st_mode)
        return False


def _own_data(root: Path, folder: Path) -> list[str]:
    """A local workspace may hold the data folder, with its key, and the SQLite file beside it."""
    if not folder.is_relative_to(root):
        return []
    path = folder.relative_to(root).as_posix()
    database = path.removesuffix("-files")
    return [path, database, f"{database}-wal", f"{database}-shm"]
