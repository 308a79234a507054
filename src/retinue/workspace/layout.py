"""Where a session's workspace is, and the ledger of what has been mounted in it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from msgspec import Struct

from retinue.core.manifest import PinnedFile, PinnedRepository, PinnedSkill, Sandboxed, Unconfined
from retinue.core.resolver import WORKSPACE, top_of
from retinue.workspace.tree import Tree

Mounted = PinnedFile | PinnedRepository | PinnedSkill

_LEDGER = "mounted.json"


class Ledger(Struct, frozen=True):
    """`revision` is the last that was built in full. `found` are ids whose file was there first.

    It `is_lasting` once it has `/tmp` and a home.
    """

    revision: int = -1
    mounted: tuple[Mounted, ...] = ()
    found: tuple[str, ...] = ()
    is_lasting: bool = False


@dataclass(frozen=True)
class Layout:
    """`folder` is the session's own. A sandbox sees only `root`, and parts of `system`."""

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
    def system(self) -> Path:
        """What lasts outside the workspace, each thing under its absolute path."""
        return self.folder / "system"

    @property
    def tree(self) -> Tree:
        return Tree(self.root, str(self.root) if self.is_local else WORKSPACE)

    def tree_with(self, mounts: Iterable[str]) -> Tree:
        """The tree that reaches these too, wherever they are."""
        tops = sorted({top_of(mount) for mount in mounts if mount.startswith("/")})
        return replace(self.tree, system=self.system, tops=tops)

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
