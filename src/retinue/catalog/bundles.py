"""Skills in the Agent Skills format: a folder or a zip, checked and packed as one plain bundle."""

import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import IO

from retinue.catalog.contents import CHUNK, too_large
from retinue.catalog.files import Source, opened
from retinue.catalog.skill_file import SKILL_FILE, read_front_matter
from retinue.core.errors import InvalidInput, LimitExceeded
from retinue.core.limits import Limits

SkillSource = Source | Mapping[str, bytes | IO[bytes]]
"""A folder, its SKILL.md, a zip (as a path, bytes or a stream), or contents by path."""

_LITTER = {".git", "__MACOSX", ".DS_Store", "__pycache__"}
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
_LISTING_BYTES = 2048  # in a zip's list of entries, for each file that a skill may have


@dataclass(frozen=True)
class _Member:
    path: str
    open: Callable[[], IO[bytes]]
    size: int = 0
    executable: bool = False


def pack(source: SkillSource, target: IO[bytes], limits: Limits) -> tuple[str, str]:
    """Write the bundle, a zip with one top folder, and return the skill's name and description.

    The same files give the same bytes, whatever they came in.
    """
    try:
        with ExitStack() as stack:
            members, folder = _rooted(_within(limits, _members(source, stack, limits)))
            with members[SKILL_FILE].open() as file:
                text = file.read(limits.skill_bytes + 1)
            name, description = read_front_matter(text, folder or _folder_name(source), limits)
            members[SKILL_FILE] = _Member(SKILL_FILE, partial(_stream, text, stack))
            _write(members, name, target, limits)
    except _BROKEN_ZIP as error:
        raise InvalidInput(f"A skill is a folder or a readable zip: {error}.") from None
    except (FileNotFoundError, PermissionError) as error:
        raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.") from None
    return name, description


def _folder_name(source: SkillSource) -> str:
    if not isinstance(source, str | os.PathLike):
        return ""
    path = Path(source).resolve()
    return path.parent.name if _is_skill_file(path.name) else path.stem


def _is_skill_file(name: str) -> bool:
    return name.lower() == SKILL_FILE.lower()


def _stream(content: Source, stack: ExitStack) -> IO[bytes]:
    return stack.enter_context(opened(content))


def _members(source: SkillSource, stack: ExitStack, limits: Limits) -> Iterator[_Member]:
    if isinstance(source, Mapping):
        return (_Member(path, partial(_stream, data, stack)) for path, data in source.items())
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        folder = path.parent if _is_skill_file(path.name) else path
        if folder.is_dir():
            return _in_folder(folder.resolve())
    return _in_zip(stack.enter_context(_open_zip(_stream(source, stack), limits)))


def _in_folder(root: Path) -> Iterator[_Member]:
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in _LITTER]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in (*files, *links)):
            name, real = path.relative_to(root).as_posix(), path.resolve()
            if not real.is_relative_to(root) or not real.is_file():
                raise InvalidInput(
                    f"In the skill, {name!r} is neither a file nor a link to a file inside it. "
                    "Put a copy in its place."
                )
            info = real.stat()
            yield _Member(name, partial(_open, real), info.st_size, bool(info.st_mode & 0o100))


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _open_zip(stream: IO[bytes], limits: Limits) -> zipfile.ZipFile:
    """`zipfile` takes the whole list of entries in one read, and builds an object for each."""

    def read(size: int = -1) -> bytes:
        if size > CHUNK + _LISTING_BYTES * limits.skill_entries:
            raise _too_many(limits)
        return stream.read(size)

    bounded = SimpleNamespace(read=read, seek=stream.seek, tell=stream.tell, seekable=lambda: True)
    return zipfile.ZipFile(bounded)


def _too_many(limits: Limits) -> LimitExceeded:
    most = limits.skill_entries
    return LimitExceeded(f"The skill has over {most:,} files (Limits.skill_entries).")


def _in_zip(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for info in archive.infolist():
        mode = info.external_attr >> 16
        if not 0 <= info.header_offset <= archive.start_dir:
            raise zipfile.BadZipFile(f"{info.filename!r:.200} lies outside it")
        if stat.S_ISLNK(mode):
            raise InvalidInput(f"In the skill, {info.filename!r} is a link. Put a copy there.")
        # Only these two does `zipfile` expand a bounded piece at a time.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidInput("The skill's zip uses an unusual compression. Use deflate.")
        if not info.filename.endswith(("/", "\\")):
            read = partial(archive.open, info)
            yield _Member(info.filename, read, info.file_size, bool(mode & 0o100))


def _within(limits: Limits, members: Iterator[_Member]) -> dict[str, _Member]:
    """The members by their clean paths. Sizes here are as declared; `_write` counts real bytes."""
    found: dict[str, _Member] = {}
    size = 0
    for member in members:
        path = _clean(member.path)
        if _LITTER.intersection(path.split("/")):
            continue
        if found.setdefault(path, member) is not member:
            raise InvalidInput(f"The skill holds {path!r} twice.")
        if (size := size + member.size) > limits.skill_bytes:
            raise too_large("The skill, expanded,", limits.skill_bytes, "skill_bytes")
        if len(found) > limits.skill_entries:
            raise _too_many(limits)
    for folder, after in pairwise(sorted(f"{path}/" for path in found)):
        if after.startswith(folder):
            raise InvalidInput(f"In the skill, {folder[:-1]!r} is both a file and a folder.")
    return found


def _clean(given: str) -> str:
    path = given.replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or re.match("/|[A-Za-z]:", path):
        raise InvalidInput(f"The path {given!r:.200} leaves the skill's folder.")
    too_long = len(path) > 1024 or any(len(part.encode(errors="replace")) > 255 for part in parts)
    if too_long or re.search("[\0-\x1f\ud800-\udfff]", path):
        raise InvalidInput(f"In the skill, {given!r:.200} cannot name a file.")
    return "/".join(parts)


def _rooted(members: dict[str, _Member]) -> tuple[dict[str, _Member], str]:
    """The members by their paths from the folder that holds SKILL.md, and that folder's name."""
    found = [path for path in members if _is_skill_file(path.rpartition("/")[2])]
    if not found:
        raise InvalidInput(f"The skill has no {SKILL_FILE}.")
    main = min(found, key=lambda path: (path.count("/"), path))
    prefix = main[: -len(SKILL_FILE)]
    if stray := next((path for path in members if not path.startswith(prefix)), None):
        raise InvalidInput(
            f"{stray!r} lies outside {prefix!r}, which holds {SKILL_FILE}. Add one skill at a time."
        )
    rooted = {path.removeprefix(prefix): m for path, m in members.items() if path != main}
    return rooted | {SKILL_FILE: members[main]}, Path(prefix).name


def _write(members: dict[str, _Member], name: str, target: IO[bytes], limits: Limits) -> None:
    room = limits.skill_bytes
    with zipfile.ZipFile(target, "w") as bundle:
        for path, member in sorted(members.items()):
            info = zipfile.ZipInfo(f"{name}/{path}")
            info.external_attr = (stat.S_IFREG | (0o755 if member.executable else 0o644)) << 16
            with member.open() as source, bundle.open(info, "w") as entry:
                while chunk := source.read(CHUNK):
                    if (room := room - len(chunk)) < 0:
                        raise too_large("The skill, expanded,", limits.skill_bytes, "skill_bytes")
                    entry.write(chunk)
