"""The entries of `inputs`, and the `environment`."""

from typing import Annotated, Literal

from pydantic import Tag

from retinue.definitions.team_file.format.section import Section, Variable, told_by


class InputSection(Section):
    mount: str | None = None
    """Its path in the workspace. By default, its own name."""
    replaces: str | None = None
    """The mount of an expert's input that gives way to this one."""


class FileSection(InputSection):
    """A file, mounted read-only."""

    file: str
    """Its path."""


class RepositorySection(InputSection):
    """A git repository, checked out once per session."""

    repository: str
    """Its URL or path."""
    ref: str | None = None
    """A branch, tag or commit. By default, its default branch."""
    token_env: Variable | None = None
    """The variable that holds a token, or `user:password`, for an HTTP URL."""


class MemorySection(InputSection):
    """A memory store, shared by every session in the database that names it."""

    memory: str
    """Its name. It is created if need be."""
    access: Literal["read_only", "read_write"] = "read_only"
    """Whether the experts may change it."""
    instructions: str = ""
    """Tells the model how to use it."""


InputEntry = Annotated[
    Annotated[FileSection, Tag("<file>")]
    | Annotated[RepositorySection, Tag("<repository>")]
    | Annotated[MemorySection, Tag("<memory>")],
    told_by("file", "repository", "memory"),
]


class SandboxSettings(Section):
    network: bool = False
    """Whether commands share this machine's network."""


class SandboxSection(Section):
    """Commands run under bubblewrap, and can write only the workspace."""

    sandbox: SandboxSettings = SandboxSettings()


class LocalSection(Section):
    """Commands run with no isolation."""

    local: str
    """The folder that serves as the workspace."""


EnvironmentEntry = Annotated[
    Annotated[Literal["sandbox"], Tag("<name>")]
    | Annotated[SandboxSection, Tag("<sandbox>")]
    | Annotated[LocalSection, Tag("<local>")],
    told_by("sandbox", "local", text="name"),
]
