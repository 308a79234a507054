"""The entries of `inputs`, and the `environment`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, Tag

from retinue.definitions.team_file.format.section import Section, Variable, told_by

Size = Annotated[
    str,
    BeforeValidator(
        lambda given: str(given) if type(given) is int else given, json_schema_input_type=int | str
    ),
]


class InputSection(Section):
    mount: str | None = None
    """Its path in the workspace, or an absolute one. By default, its own name."""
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


class SecretSection(Section):
    """A variable of this process, which commands see only as a placeholder."""

    env: Variable
    """Its name, here and in the sandbox."""
    hosts: list[str]
    """The only hosts whose requests get its value."""


class SandboxSettings(Section):
    network: bool = False
    """Whether commands share this machine's network."""
    allow_hosts: list[str] = Field(default=[])
    """The names that they may reach, through a proxy, such as `*.example.org`."""
    secrets: list[SecretSection] = Field(default=[])
    """What the proxy adds to their requests."""
    packages: dict[str, list[str]] = Field(default={})
    """What to install first, by manager: `pip`, `npm` or, in a container, `apt`."""
    memory: Size | None = None
    """The most that they may use together, such as `2G`."""
    processes: int | None = None
    """The most processes and threads."""
    disk: Size | None = None
    """The most that the session's files may take."""


class SandboxSection(Section):
    """Commands run under bubblewrap, and see the system's programs read-only."""

    sandbox: SandboxSettings = SandboxSettings()


class ContainerSettings(SandboxSettings):
    image: str
    """An image that has `bash` and `python3`, such as `python:3.13-slim`."""


class ContainerSection(Section):
    """Commands run in a container, on Podman or Docker."""

    container: ContainerSettings


class LocalSection(Section):
    """Commands run with no isolation."""

    local: str
    """The folder that serves as the workspace."""


EnvironmentEntry = Annotated[
    Annotated[Literal["sandbox"], Tag("<name>")]
    | Annotated[SandboxSection, Tag("<sandbox>")]
    | Annotated[ContainerSection, Tag("<container>")]
    | Annotated[LocalSection, Tag("<local>")],
    told_by("sandbox", "container", "local", text="name"),
]
