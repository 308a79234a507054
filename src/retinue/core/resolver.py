"""From an expert's defaults and a session's attachments to a manifest. Look-ups come with them."""

import re
import unicodedata
from collections.abc import Sequence
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from retinue.core.errors import InvalidInput, LimitExceeded, NotFound
from retinue.core.limits import Limits
from retinue.core.manifest import (
    Manifest,
    Pinned,
    PinnedFile,
    PinnedMemory,
    PinnedSkill,
    Unconfined,
    at_each_mount,
)

WORKSPACE = "/workspace"
OUTPUTS = "outputs"
SKILLS = ".skills"

ALIASES = {WORKSPACE: "", "/mnt/session": "", "/mnt/memory": "memory"}
"""Absolute paths that mean a folder of the workspace."""

HOME = "/home/sandbox"
LASTING = ("/tmp", HOME, "/mnt/user")
"""What a lasting shell can write beside the workspace."""

_SYSTEM = re.compile(
    r"/(s?bin|boot|dev|etc|lib(32|64|x32)?|node_modules|proc|run|sys|usr|var)(/|$)"
)
_SHARED = ("/home", "/mnt", "/opt", "/root")  # Something else may have a folder in these.

_CEILINGS = (
    (PinnedFile, "files_per_session"),
    (PinnedSkill, "skills_per_session"),
    (PinnedMemory, "memories_per_session"),
)


class Unavailable(Struct, frozen=True):
    """An input that the catalog could not give. It fails a resolution unless it is replaced."""

    mount: str | None
    why: str


class Candidate(Struct, frozen=True):
    found: Pinned | Unavailable
    replaces: str | None = None


class Stamp(Struct, frozen=True):
    """The session that a revision is for, and when it is made."""

    session_id: str
    at: float


def resolve(
    base: Manifest,
    defaults: Sequence[Candidate],
    attachments: Sequence[Candidate],
    stamp: Stamp,
    limits: Limits,
) -> Manifest:
    """`base` with more in it. A default that several experts declare alike counts once."""
    standing: list[Pinned | Unavailable] = [*base.inputs, *base.skills, *_merged(defaults)]
    replaced = {_key(clean_mount(c.replaces)): c.replaces for c in attachments if c.replaces}
    mounts = {_key(entry.mount) for entry in standing if entry.mount}
    if unknown := [mount for key, mount in replaced.items() if key not in mounts]:
        raise InvalidInput(f"Nothing is mounted at {unknown[0]!r}, so nothing can replace it.")
    kept = [entry for entry in standing if _key(entry.mount or "") not in replaced]
    entries: list[Pinned] = []
    for entry in (*kept, *(_cleaned(candidate.found) for candidate in attachments)):
        if isinstance(entry, Unavailable):
            raise NotFound(entry.why)
        entries.append(entry if entry.id else _stamped(entry, base.revision, stamp))
    _check_counts(entries, limits)
    _check_mounts(list(at_each_mount(entries)))
    outside = next((entry for entry in entries if entry.mount.startswith("/")), None)
    if outside is not None and isinstance(base.environment, Unconfined):
        raise InvalidInput(
            f"Cannot mount {outside}. The mount {outside.mount!r} leaves the workspace, which only "
            "a sandbox can give. Give it a relative path."
        )
    return replace(
        base,
        inputs=tuple(entry for entry in entries if not isinstance(entry, PinnedSkill)),
        skills=tuple(entry for entry in entries if isinstance(entry, PinnedSkill)),
    )


def without(base: Manifest, mount: str) -> Manifest:
    key = _key(clean_mount(mount))
    inputs = tuple(entry for entry in base.inputs if _key(entry.mount) != key)
    skills = tuple(entry for entry in base.skills if _key(entry.mount) != key)
    if (inputs, skills) == (base.inputs, base.skills):
        raise NotFound(f"Nothing is mounted at {mount!r}. The manifest lists the mounts.")
    return replace(base, inputs=inputs, skills=skills)


def unaliased(path: str) -> str | None:
    """The path from the workspace's root, or None for an absolute path that lies elsewhere."""
    if not path.startswith("/"):
        return path
    for alias, folder in ALIASES.items():
        if f"{path}/".startswith(f"{alias}/"):
            return f"{folder}{path.removeprefix(alias)}".lstrip("/")
    return None


def clean_mount(given: str) -> str:
    if (
        not isinstance(given, str)
        or len(given) > 1024
        or re.search("[\0-\x1f\ud800-\udfff]", given)
    ):
        raise InvalidInput(f"{given!r:.200} cannot be a mount. Give a path in the workspace.")
    parts = [part for part in given.split("/") if part not in ("", ".")]
    whole = "/" * given.startswith("/") + "/".join(parts)
    path = whole if (inside := unaliased(whole)) is None else inside
    if ".." in parts or _SYSTEM.match(_key(path)):
        raise InvalidInput(
            f"The mount {given!r} leaves the workspace, {WORKSPACE}, by .. or for a folder of the "
            "system's. Give a relative path, or one such as /data/input.csv."
        )
    if _key(path) in ("", "/", *LASTING, *_SHARED) or any(len(p.encode()) > 255 for p in parts):
        raise InvalidInput(f"The mount {given!r} must name a file or folder of its own.")
    return path


def top_of(mount: str) -> str:
    """For a mount outside the workspace: as much around it as a sandbox is given."""
    names = mount.split("/")
    return "/".join(names[: 3 if f"/{names[1]}" in _SHARED else 2])


def is_within(path: str, folder: str) -> bool:
    return f"{_key(path)}/".startswith(f"{_key(folder)}/")


def _key(mount: str) -> str:
    """Mounts that one file system or another would take for the same have the same key."""
    return unicodedata.normalize("NFC", mount).casefold()


def _cleaned(entry: Pinned | Unavailable) -> Pinned | Unavailable:
    try:
        return entry if entry.mount is None else replace(entry, mount=clean_mount(entry.mount))
    except InvalidInput as error:
        what = "an input" if isinstance(entry, Unavailable) else entry
        raise InvalidInput(f"Cannot mount {what}. {error}") from None


def _merged(defaults: Sequence[Candidate]) -> list[Pinned | Unavailable]:
    experts: dict[Pinned | Unavailable, tuple[str, ...]] = {}
    for candidate in defaults:
        entry = _cleaned(candidate.found)
        if candidate.replaces:
            raise InvalidInput("Only a session's input can replace another, not an expert's.")
        if isinstance(entry, PinnedSkill):
            bare = replace(entry, experts=())
            experts[bare] = tuple(dict.fromkeys((*experts.get(bare, ()), *entry.experts)))
        else:
            experts[entry] = ()
    return [
        replace(entry, experts=ids) if isinstance(entry, PinnedSkill) else entry
        for entry, ids in experts.items()
    ]


def _stamped(entry: Pinned, revision: int, stamp: Stamp) -> Pinned:
    digest = sha256(f"{stamp.session_id}\0{revision}\0{entry.mount}".encode()).hexdigest()
    return replace(entry, id=f"sesrsc_{digest[:24]}", attached_at=stamp.at)


def _check_counts(entries: list[Pinned], limits: Limits) -> None:
    for kind, setting in _CEILINGS:
        count, limit = sum(isinstance(entry, kind) for entry in entries), getattr(limits, setting)
        if count > limit:
            what = setting.partition("_")[0]
            raise LimitExceeded(
                f"That makes {count:,} {what}, and a session takes {limit:,} (Limits.{setting})."
            )


def _check_mounts(entries: list[Pinned]) -> None:
    outer: Pinned | None = None
    for entry in sorted(entries, key=lambda entry: _key(entry.mount).split("/")):
        kept_for_skills = is_within(entry.mount, SKILLS) and not isinstance(entry, PinnedSkill)
        if kept_for_skills or is_within(entry.mount, OUTPUTS):
            raise InvalidInput(
                f"Cannot mount {entry} at {entry.mount!r}: {OUTPUTS}/ is for results, and "
                f"{SKILLS}/ for skills. Give it another mount."
            )
        if outer is not None and is_within(entry.mount, outer.mount):
            verb = "collide" if _key(entry.mount) == _key(outer.mount) else "nest"
            raise InvalidInput(
                f"Two mounts {verb}: {outer} at {outer.mount!r}, and {entry} at {entry.mount!r}. "
                f"Give one another mount or, to take a default away, replaces={outer.mount!r}."
            )
        outer = entry
