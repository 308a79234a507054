"""Where a session's workspace is, and the ledger of what has been mounted in it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from retinue.core.manifest import PinnedFile, PinnedRepository, PinnedSkill, Sandboxed, Unconfined
from retinue.core.resolver import WORKSPACE
from retinue.workspace.tree import Tree

Mounted = PinnedFile | PinnedRepository | PinnedSkill

_LEDGER = "mounted.json"


class Ledger(Struct, frozen=True):
    """`revision` is the last that was built in full. `found` are ids whose file was there first."""

    revision: int = -1
    mounted: tuple[Mounted, ...] = ()
    found: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """`folder` is the session's own. Commands in a sandbox see nothing of it but `root`."""

    folder: Path
    environment: Sandboxed | Unconfined

    @property
    def is_local(self) -> bool:
        return isinstance(self.environment, Unconfined)

    @property
    def root(self) -> Path:
        if isinstance(self.environment, Unconfined):
            return Path(self.environment.path)
        return self.folder / "workspace"

    @property
    def tree(self) -> Tree:
        return Tree(self.root, str(self.root) if self.is_local else WORKSPACE)

    @property
    def drafts(self) -> Path:
        """On the root's file system, so that a finished draft enters by one rename."""
        if self.is_local:
            return self.root / f".retinue-{self.folder.name}"
        return self.folder / "drafts"

    def read_ledger(self) -> Ledger | None:
        """None unless the workspace is there."""
        try:
            ledger = msgspec.json.decode((self.folder / _LEDGER).read_bytes(), type=Ledger)
        except FileNotFoundError:
            return None
        return ledger if self.root.is_dir() else None

    def write_ledger(self, ledger: Ledger) -> None:
        with Tree(self.folder, str(self.folder)).locate(_LEDGER) as spot:
            spot.write(msgspec.json.encode(ledger))
