"""A session's inputs as they were resolved. This is a stored format, and it holds no secret."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace


class PinnedSecret(Struct, frozen=True):
    name: str
    credential_id: str
    hosts: tuple[str, ...]
    headers: bool
    body: bool


class Sandboxed(Struct, frozen=True, omit_defaults=True, tag="sandbox"):
    """Under bubblewrap or, with an `image`, in a container. Sizes are in bytes."""

    network: bool
    image: str | None = None
    allow_hosts: tuple[str, ...] = ()
    secrets: tuple[PinnedSecret, ...] = ()
    packages: tuple[tuple[str, tuple[str, ...]], ...] = ()
    memory: int | None = None
    processes: int | None = None
    disk: int | None = None

    @property
    def is_plain(self) -> bool:
        """Whether bubblewrap alone gives all that it asks for."""
        return self == Sandboxed(self.network)


class Unconfined(Struct, frozen=True, tag="local"):
    path: str


class _Pinned(Struct, frozen=True, kw_only=True):
    """`id` names this one attachment: the same input, attached again, gets another."""

    mount: str
    id: str = ""
    attached_at: float = 0.0


class PinnedFile(_Pinned, frozen=True, kw_only=True, omit_defaults=True, tag="file"):
    file_id: str
    name: str
    size: int
    sha256: str
    also_at: str | None = None  # a second mount

    def __str__(self) -> str:
        return f"the file {self.name} ({self.file_id})"


class PinnedRepository(_Pinned, frozen=True, kw_only=True, tag="repository"):
    """Only the configuration is pinned. The commit that was checked out is a fact."""

    url: str
    ref: str | None
    credential_id: str | None
    untrusted: bool

    def __str__(self) -> str:
        return f"the repository {self.url}"


class PinnedMemory(_Pinned, frozen=True, kw_only=True, tag="memory"):
    """`version` is that of the store's configuration. Its content is live."""

    store_id: str
    version: int
    name: str
    description: str
    access: Literal["read_only", "read_write"]
    instructions: str

    def __str__(self) -> str:
        return f"the memory store {self.name} ({self.store_id})"


class PinnedSkill(_Pinned, frozen=True, kw_only=True, tag="skill"):
    """`experts` are those that are told of it."""

    skill_id: str
    version: int
    version_id: str
    name: str
    description: str
    sha256: str
    experts: tuple[str, ...]

    def __str__(self) -> str:
        return f"version {self.version} of the skill {self.name} ({self.skill_id})"


PinnedInput = PinnedFile | PinnedRepository | PinnedMemory
Pinned = PinnedInput | PinnedSkill


P = TypeVar("P", bound=Pinned)


def at_each_mount(entries: Iterable[P]) -> Iterator[P | PinnedFile]:
    for entry in entries:
        yield entry
        if isinstance(entry, PinnedFile) and entry.also_at:
            yield replace(entry, id=f"{entry.id}_2", mount=entry.also_at, also_at=None)


class Manifest(Struct, frozen=True):
    """All that a worker needs to build a session's workspace. Revisions count from 0."""

    revision: int = 0
    environment: Sandboxed | Unconfined = Sandboxed(network=False)
    inputs: tuple[PinnedInput, ...] = ()
    skills: tuple[PinnedSkill, ...] = ()

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


PLAIN = Manifest()
