"""A session's resources, which are the inputs of its manifest."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, SecretStr

from retinue.core.manifest import PinnedFile, PinnedInput, PinnedMemory, PinnedRepository
from retinue.core.resolver import clean_mount, is_within
from retinue.definitions.inputs import File, FileAtTwoMounts, Input, Memory, Repository
from retinue.server.wire import Id, Wire, moment, released_in

MountPath = Annotated[str, Field(min_length=1, max_length=1024)]
Token = Annotated[SecretStr, Field(min_length=1, max_length=8192)]
Access = Literal["read_write", "read_only"]

_UPLOADS = "uploads"
_COMMIT = "^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$"


class Branch(Wire):
    __module__ = released_in("managed.resource_models")

    type: Literal["branch"] = "branch"
    name: str


class Commit(Wire):
    type: Literal["commit"] = "commit"
    sha: Annotated[str, Field(pattern=_COMMIT)]


Checkout = Annotated[Branch | Commit, Field(discriminator="type")]


class NewFile(Wire):
    type: Literal["file"]
    file_id: Id
    mount_path: MountPath | None = None


class NewRepository(Wire):
    """Any git repository that is served over HTTP will do."""

    type: Literal["github_repository"]
    url: Annotated[str, Field(max_length=2048)]
    authorization_token: Token | None = None
    checkout: Checkout | None = None
    mount_path: MountPath | None = None


class NewMemory(Wire):
    __module__ = released_in("managed.resource_models")

    type: Literal["memory_store"]
    memory_store_id: Id
    access: Access | None = None
    instructions: Annotated[str, Field(max_length=4096)] | None = None


NewResource = Annotated[NewFile | NewRepository | NewMemory, Field(discriminator="type")]


class _Resource(Wire):
    id: str
    mount_path: str
    created_at: datetime
    updated_at: datetime


class FileResource(_Resource):
    type: Literal["file"] = "file"
    file_id: str


class RepositoryResource(_Resource):
    type: Literal["github_repository"] = "github_repository"
    url: str
    checkout: Checkout | None


class MemoryResource(_Resource):
    type: Literal["memory_store"] = "memory_store"
    memory_store_id: str
    name: str
    description: str
    access: Access
    instructions: str | None


Resource = Annotated[
    FileResource | RepositoryResource | MemoryResource, Field(discriminator="type")
]


class NewToken(Wire):
    authorization_token: Token


class DeletedResource(Wire):
    type: Literal["session_resource_deleted"] = "session_resource_deleted"
    id: str
    session_resource_id: str


def input_of(new: NewResource, credential_id: str | None = None) -> Input:
    match new:
        case NewFile():
            return _file(new.file_id, new.mount_path or f"{_UPLOADS}/{new.file_id}")
        case NewMemory():
            access, instructions = new.access or "read_write", new.instructions or ""
            return Memory(new.memory_store_id, access=access, instructions=instructions)
    at = new.checkout
    ref = at.name if isinstance(at, Branch) else at.sha if at else None
    return Repository(
        new.url, ref=ref, credential=credential_id, mount=new.mount_path, untrusted=True
    )


def _file(id: str, path: str) -> File:
    """A relative path lands among the uploads, and at the workspace's root too."""
    if path.startswith("/") or is_within(mount := clean_mount(path), _UPLOADS):
        return File(id, mount=path)
    return FileAtTwoMounts(id, mount=mount, also_at=f"{_UPLOADS}/{mount}")


def shown_resource(pinned: PinnedInput) -> Resource:
    id, at = pinned.id, moment(pinned.attached_at)
    base = dict(_Resource(id=id, mount_path=_path(pinned), created_at=at, updated_at=at))
    match pinned:
        case PinnedFile():
            return FileResource(**base, file_id=pinned.file_id)
        case PinnedRepository():
            return RepositoryResource(**base, url=pinned.url, checkout=_checkout(pinned.ref))
        case PinnedMemory():
            return MemoryResource(
                **base,
                memory_store_id=pinned.store_id,
                name=pinned.name,
                description=pinned.description,
                access=pinned.access,
                instructions=pinned.instructions or None,
            )


def _path(pinned: PinnedInput) -> str:
    """The workspace has several names. Of those, this is the one that the API's defaults use."""
    mount = (pinned.also_at if isinstance(pinned, PinnedFile) else None) or pinned.mount
    parents = {_UPLOADS: "/mnt/session/", "memory": "/mnt/", "": ""}
    return parents.get(mount.partition("/")[0], "/workspace/") + mount


def _checkout(ref: str | None) -> Branch | Commit | None:
    if ref is None:
        return None
    return Commit(sha=ref) if re.match(_COMMIT, ref) else Branch(name=ref)
