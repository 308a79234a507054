"""Declaring what a session works on: an expert's defaults and a session's attachments alike.

A `mount` is a path in the workspace or, in a sandbox, any absolute path outside the system's
folders. `replaces` names the mount of an input that is to give way.
"""

import os
import re
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal

from retinue.core.acceptance import is_name
from retinue.core.errors import DefinitionError


@dataclass(frozen=True)
class File:
    """A file from `app.files`, mounted read-only; by default, under its own name."""

    id: str
    _: KW_ONLY
    mount: str | None = None
    replaces: str | None = None

    def __post_init__(self) -> None:
        _check_id(self.id, "File", "app.files.add")


@dataclass(frozen=True, kw_only=True)
class FileAtTwoMounts(File):
    """For the Managed Agents API, where programs look for an upload in either place."""

    also_at: str


@dataclass(frozen=True)
class Repository:
    """A git repository, checked out once per session; by default, under its own name.

    Args:
        url: An HTTP, SSH or `file://` URL, or a path.
        ref: A branch, tag or commit; by default, the remote's default branch.
        credential: The id of a credential: a token, or `user:password`, for HTTP.
        untrusted: Set it if someone other than the operator chose the URL. It must then be HTTP,
            at a public or allowed address, and git gets none of this machine's configuration.
    """

    url: str | os.PathLike[str]
    _: KW_ONLY
    ref: str | None = None
    credential: str | None = None
    mount: str | None = None
    replaces: str | None = None
    untrusted: bool = False

    def __post_init__(self) -> None:
        url = os.fspath(self.url) if isinstance(self.url, os.PathLike) else self.url
        if not isinstance(url, str) or not url.strip() or not url.isprintable() or url[0] == "-":
            raise DefinitionError("A repository needs a URL or a path.")
        if re.match(r"(?i)\s*(https?://[^/]*@|https?://.*\?|\w+://[^/@]*:[^/]*@)", url):
            raise DefinitionError(
                "A repository's URL is stored, so it may hold no password, token or query. "
                "Add the secret with app.credentials.add, and pass its id as credential=."
            )
        is_http = re.match("(?i)https?://", url)
        if not is_http and (self.untrusted or self.credential is not None):
            raise DefinitionError(f"The repository {url:.200} needs an http:// or https:// URL.")
        if self.ref is not None and not re.fullmatch(r"[^-+\s:*\0][^\s:*\0]{0,254}", str(self.ref)):
            raise DefinitionError(f"{self.ref!r:.80} is not a branch, a tag or a commit.")
        if self.credential is not None:
            _check_id(self.credential, "credential=", "app.credentials.add")


def is_path(url: str) -> bool:
    """As git tells a repository's path from its URL."""
    return not re.match("[^/]+:", url)


def location_of(repository: Repository) -> str:
    """The same from any working folder."""
    url = os.fspath(repository.url).strip()
    return str(Path(url).expanduser().resolve()) if is_path(url) else url


@dataclass(frozen=True)
class Memory:
    """A store from `app.memories`; by default, at `memory/<its name>`.

    `instructions` tell the model how to use it.
    """

    id: str
    _: KW_ONLY
    access: Literal["read_only", "read_write"] = "read_only"
    instructions: str = ""
    mount: str | None = None
    replaces: str | None = None

    def __post_init__(self) -> None:
        _check_id(self.id, "Memory", "app.memories.create")
        if self.access not in ("read_only", "read_write"):
            raise DefinitionError(f"access is read_only or read_write, not {self.access!r:.80}.")


@dataclass(frozen=True)
class Skill:
    """A skill from `app.skills`. Without a `version`, a new session pins the latest."""

    id: str
    _: KW_ONLY
    version: int | str | None = None

    def __post_init__(self) -> None:
        _check_id(self.id, "Skill", "app.skills.add")


Input = File | Repository | Memory


def _check_id(id: object, what: str, maker: str) -> None:
    if not is_name(id):
        raise DefinitionError(f"{what} takes the id of what {maker} returns.")
