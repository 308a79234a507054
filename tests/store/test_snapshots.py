"""Working copies, apart from any session: whatever is saved from one is restored in another."""

import os
import random
import shutil
import stat
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from retinue import StorageError
from retinue.store.snapshots.disk import Disk
from retinue.store.snapshots.format import PIECE_BYTES
from retinue.store.snapshots.working_copy import WorkingCopy
from retinue.store.storage.folder import Folder, remove_now

NAMES = ["a", "b", "c", "line\nbreak", os.fsdecode(b"\xff"), "A"]


class Site:
    """One session's snapshots, and as many machines as are asked for."""

    def __init__(self, folder):
        self.folder = folder
        self.storage = Folder(folder / "storage")
        self.last = None

    async def machine(self, name):
        copy = WorkingCopy(self.storage, "s", self.folder / name)
        await copy.restore(self.last)
        (copy.folder / "workspace").mkdir(exist_ok=True)
        return copy, copy.folder / "workspace"

    async def save(self, copy):
        """The bytes that it took."""
        before = self.stored()
        self.last = await copy.save() or self.last
        assert copy.follows(self.last)
        return self.stored() - before

    def objects(self):
        return sorted(path for path in (self.folder / "storage").rglob("*") if path.is_file())

    def stored(self):
        return sum(path.stat().st_size for path in self.objects())


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def picture(root):
    """Made with none of the code under test."""
    found, names = {}, defaultdict(set)
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            info, name = path.lstat(), str(path.relative_to(root))
            if stat.S_ISREG(info.st_mode):
                names[info.st_ino].add(name)
                found[name] = info.st_mode, info.st_mtime_ns, path.read_bytes(), names[info.st_ino]
            elif not stat.S_ISFIFO(info.st_mode):
                found[name] = info.st_mode, path.is_symlink() and path.readlink()
    return found


def meddle(root, dice):
    def anywhere():
        return root.joinpath(*dice.choices(NAMES, k=dice.randint(1, 3)))

    def overwrite(path):
        info = path.stat()
        path.write_bytes(dice.randbytes(info.st_size))
        os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))

    changes = [
        lambda path: path.write_bytes(dice.randbytes(dice.choice([0, 5, 5, PIECE_BYTES + 1]))),
        lambda path: path.write_bytes(b"the same"),
        lambda path: path.mkdir(parents=True),
        lambda path: path.symlink_to(dice.choice(["/nowhere/at/all", "missing"])),
        lambda path: path.hardlink_to(next(p for p in sorted(root.rglob("*")) if p.is_file())),
        lambda path: path.chmod(dice.choice([0o700, 0o755, 0o1777])),
        lambda path: path.rename(anywhere()),
        lambda path: shutil.rmtree(path) if path.is_dir() else path.unlink(),
        overwrite,
    ]
    for _ in range(dice.randint(0, 40)):
        if not (path := anywhere()).is_symlink() or dice.random() < 0.5:
            with suppress(OSError, StopIteration):
                change = dice.choice(changes)
                path.unlink() if path.is_symlink() else change(path)


@pytest.mark.parametrize("seed", range(4))
async def test_any_machine_comes_to_agree_with_the_last_snapshot(site, seed):
    dice = random.Random(seed)
    machines = [await site.machine(name) for name in "xyz"]
    copy, root = machines[0]
    for _ in range(25):
        meddle(root, dice)
        await site.save(copy)
        expected = picture(root)
        if dice.random() < 0.6:
            meddle(root, dice)  # These writes are never committed.
            if dice.random() < 0.5:
                await copy.save()
            copy, root = dice.choice(machines)
            await copy.restore(site.last)
            assert picture(root) == expected
            assert await site.save(copy) == 0
    assert len(expected) > 10


async def test_the_cost_follows_what_changed(site):
    copy, root = await site.machine("x")
    for number in range(2000):
        (root / str(number)).write_bytes(os.urandom(100))
    (root / "large").write_bytes(os.urandom(5 * PIECE_BYTES))
    await site.save(copy)
    assert await site.save(copy) == 0
    (root / "7").write_text("changed")
    assert 0 < await site.save(copy) < 20_000
    (root / "large").rename(root / "moved")
    assert 0 < await site.save(copy) < 20_000
    with (root / "moved").open("ab") as file:
        file.write(b"more")
    assert 0 < await site.save(copy) < 20_000


async def test_a_sparse_file_costs_only_what_it_holds(site):
    copy, root = await site.machine("x")
    with (root / "sparse").open("wb") as file:
        file.seek(2**39 + 5)
        file.write(b"middle")
        file.truncate(2**40)
    assert await site.save(copy) < 2 * PIECE_BYTES
    with ((await site.machine("y"))[1] / "sparse").open("rb") as file:
        file.seek(2**39)
        assert (file.read(12), file.seek(0, os.SEEK_END)) == (b"\0\0\0\0\0middle\0", 2**40)


async def test_only_what_lasts_is_kept_and_no_pipe(site):
    copy, root = await site.machine("x")
    os.mkfifo(root / "pipe")
    for name in "system", "homes", "drafts":
        (copy.folder / name).mkdir()
    (copy.folder / "mounted.json").touch()
    await site.save(copy)
    assert await site.save(copy) == 0
    other, _ = await site.machine("y")
    kept = {"workspace", "system", "homes", "mounted.json", "snapshot.clock"}
    assert picture(other.folder).keys() == kept


async def test_a_change_that_is_undone_is_saved_if_its_commit_may_yet_land(site):
    copy, root = await site.machine("x")
    await site.save(copy)
    (root / "file").touch()
    offered = await copy.save()
    (root / "file").unlink()
    assert (await copy.save()).number == offered.number


async def test_what_turns_into_a_link_after_the_scan_is_not_followed(site, monkeypatch):
    copy, root = await site.machine("x")
    for folder, text in (outside := site.folder / "outside", "secret"), (root / "folder", "own"):
        folder.mkdir()
        (folder / "file").write_text(text)
    (root / "file").write_text("own")
    scan = Disk.scan

    def scan_and_swap(disk):
        found = scan(disk)
        for name, target in ("folder", outside), ("file", outside / "file"):
            remove_now(root / name)
            (root / name).symlink_to(target)
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Disk, "scan", scan_and_swap)
        await site.save(copy)
    assert not any(b"secret" in path.read_bytes() for path in site.objects())
    await site.save(copy)
    assert picture((await site.machine("y"))[1]) == picture(root)


async def test_what_its_owner_may_not_read_or_write_is_kept_too():
    folder, user = Path(tempfile.mkdtemp()), os.geteuid()
    folder.chmod(0o777)
    site = Site(folder)
    await Site(folder / "imports").machine("x")
    try:
        os.seteuid(user or 65534)
        copy, root = await site.machine("x")
        other, there = await site.machine("y")
        for text in "one", "two":
            (root / "shut").mkdir(exist_ok=True)
            (root / "shut").chmod(0o700)
            (root / "shut" / text).write_text(text)
            (root / "shut" / text).chmod(0)
            (root / "shut").chmod(0)
            assert await site.save(copy)
            assert await site.save(copy) == 0
            await other.restore(site.last)
        assert [(each / "shut").stat().st_mode & 0o777 for each in (root, there)] == [0, 0]
        (there / "shut").chmod(0o700)
        assert [path.stat().st_mode & 0o777 for path in (there / "shut").iterdir()] == [0, 0]
        (there / "shut" / "one").chmod(0o400)
        assert (there / "shut" / "one").read_text() == "one"
    finally:
        os.seteuid(user)
        remove_now(folder)


@pytest.mark.parametrize("which", [0, 1], ids=["root", "pack"])
@pytest.mark.parametrize("harm", [None, lambda b: b[:10], lambda b: b"?" + b[1:]])
async def test_an_object_that_is_missing_or_changed_is_named(site, which, harm):
    copy, root = await site.machine("x")
    (root / "file").write_text("content")
    await site.save(copy)
    whole = (path := site.objects()[which]).read_bytes()
    path.write_bytes(harm(whole)) if harm else path.unlink()
    other = WorkingCopy(site.storage, "s", site.folder / "y")
    with pytest.raises(StorageError, match=f"session s .*{path.name}, which is") as raised:
        await other.restore(site.last)
    assert (raised.value.code, other.follows(site.last)) == ("blob_lost", False)
    path.write_bytes(whole)
    await other.restore(site.last)
    assert picture(other.folder / "workspace") == picture(root)
