"""Putting inputs into a workspace and taking them out. Each is safe to repeat after a crash."""

import os
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path

from retinue.catalog.contents import copy
from retinue.core.errors import Refused
from retinue.core.manifest import PinnedFile, PinnedSkill
from retinue.store.ids import new_id
from retinue.workspace.layout import Layout, Mounted
from retinue.workspace.tree import MOVED, PathRefused, Spot


def mount_file(layout: Layout, entry: PinnedFile, source: Path) -> bool:
    """Whether it had to be copied: the same bytes may be there already."""
    with _spot(layout, entry) as spot:
        if (info := spot.info()) is not None:
            if stat.S_ISREG(info.st_mode) and info.st_size == entry.size:
                with spot.open() as present:
                    if file_digest(present, "sha256").hexdigest() == entry.sha256:
                        return False
            raise _taken(entry)
    draft = layout.drafts / new_id("file")
    with _stored(entry), source.open("rb") as stored, draft.open("xb") as target:
        if copy(stored, target, entry.size) != (entry.size, entry.sha256):
            raise _corrupt(entry)
        os.fchmod(target.fileno(), 0o444)
        target.flush()
        os.fsync(target.fileno())
    move_in(layout, entry, draft)
    return True


def mount_skill(layout: Layout, entry: PinnedSkill, source: Path) -> None:
    draft = layout.drafts / new_id("skill")
    with open_bundle(entry, source) as bundle:
        for member in bundle.infolist():
            Path(bundle.extract(member, draft)).chmod(member.external_attr >> 16 & 0o555)
    unmount(layout, entry)
    move_in(layout, entry, draft / entry.name)


@contextmanager
def open_bundle(entry: PinnedSkill, source: Path) -> Iterator[zipfile.ZipFile]:
    """The bundle, if it is the very one that was pinned."""
    with _stored(entry), source.open("rb") as stored:
        if file_digest(stored, "sha256").hexdigest() != entry.sha256:
            raise _corrupt(entry)
        with zipfile.ZipFile(stored) as bundle:
            yield bundle


def check_free(layout: Layout, entry: Mounted) -> None:
    with _spot(layout, entry) as spot:
        if spot.info() is not None:
            raise _taken(entry)


def move_in(layout: Layout, entry: Mounted, draft: Path) -> None:
    check_free(layout, entry)
    with _spot(layout, entry) as spot:
        os.rename(draft, spot.name, dst_dir_fd=spot.folder)
        os.fsync(spot.folder)


def unmount(layout: Layout, entry: Mounted) -> None:
    tree = layout.tree_with([entry.mount])
    with suppress(*MOVED), tree.locate(entry.mount, links=False) as spot:
        os.rename(spot.name, layout.drafts / new_id("removed"), src_dir_fd=spot.folder)


@contextmanager
def _spot(layout: Layout, entry: Mounted) -> Iterator[Spot]:
    if entry.mount.startswith("/"):
        layout.system.mkdir(exist_ok=True)
    try:
        with layout.tree_with([entry.mount]).locate(entry.mount, write=True, links=False) as spot:
            yield spot
    except (PathRefused, NotADirectoryError):
        raise _taken(entry) from None


@contextmanager
def _stored(entry: Mounted) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Refused(
            f"Cannot use {entry}: its content is not in the data folder. Restore that, or detach "
            f"{entry.mount!r}.",
            code="resource_denied",
        ) from None


def _corrupt(entry: Mounted) -> Refused:
    return Refused(
        f"Cannot use {entry}: its content does not have the pinned SHA-256. Restore the data "
        f"folder, or detach {entry.mount!r}.",
        code="resource_corrupt",
    )


def _taken(entry: Mounted) -> Refused:
    return Refused(
        f"Cannot mount {entry}: something else is in the way of {entry.mount!r}, and was left as "
        "it is. Move that away, or detach the input and attach it at another mount.",
        code="mount_taken",
    )
