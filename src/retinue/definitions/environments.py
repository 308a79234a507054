"""Declaring where a session's workspace is, and what its commands can reach."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from retinue.core.acceptance import is_name
from retinue.core.errors import DefinitionError
from retinue.core.hosts import accept_hosts

SMALLEST_MEMORY, FEWEST_PROCESSES = 32 * 2**20, 8  # A shell and its supervisor must fit.

# The sandbox sets these itself.
_RESERVED = re.compile(r"(?i)PATH|HOME|(HTTPS?|NO|ALL)_PROXY|SSL_CERT_FILE")


@dataclass(frozen=True)
class Secret:
    """A variable that holds a placeholder. The credential's value replaces it on the way out.

    Args:
        name: The variable's name.
        credential: The id of a credential.
        hosts: The only hosts whose requests get the value.
        headers: Whether it goes into headers and the URL.
        body: Whether it goes into a body of up to 1 MiB.
    """

    name: str
    credential: str
    _: KW_ONLY
    hosts: Sequence[str]
    headers: bool = True
    body: bool = True

    def __post_init__(self) -> None:
        name = self.name
        if not isinstance(name, str) or not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            raise DefinitionError(f"Secret: {name!r:.80} cannot name a variable.")
        if _RESERVED.fullmatch(name):
            raise DefinitionError(f"Secret: the sandbox sets {name} itself. Choose another name.")
        if not is_name(self.credential):
            raise DefinitionError(f"Secret {name} takes the id that app.credentials.add returns.")
        object.__setattr__(self, "hosts", accept_hosts(self.hosts, f"Secret {name}: hosts"))
        if not self.hosts:
            raise DefinitionError(f"Secret {name} needs the hosts that it may be sent to.")


@dataclass(frozen=True, kw_only=True)
class _Isolated:
    network: bool = False
    allow_hosts: Sequence[str] = ()
    secrets: Sequence[Secret] = ()
    packages: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)
    memory: int | str | None = None
    processes: int | None = None
    disk: int | str | None = None

    def _check(self, managers: Sequence[str]) -> None:
        owner = type(self).__name__
        if not isinstance(self.network, bool):
            raise DefinitionError(f"{owner}: network is True or False, not {self.network!r:.80}.")
        checked = {
            "allow_hosts": accept_hosts(self.allow_hosts, f"{owner}: allow_hosts"),
            "secrets": _secrets(self.secrets, owner),
            "packages": _packages(self.packages, managers, owner),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.network and self.allow_hosts:
            raise DefinitionError(
                f"{owner}: network=True reaches every host. Drop it, or the list."
            )
        if self.secrets and not self.allow_hosts:
            raise DefinitionError(
                f'{owner}: secrets need allow_hosts. For any public host, pass allow_hosts=["*"].'
            )
        if (size_in_bytes(self.memory, f"{owner}: memory") or SMALLEST_MEMORY) < SMALLEST_MEMORY:
            raise DefinitionError(f'{owner}: memory must be at least "32M", not {self.memory!r}.')
        size_in_bytes(self.disk, f"{owner}: disk")
        count = self.processes
        if count is not None and (type(count) is not int or not FEWEST_PROCESSES <= count < 2**22):
            raise DefinitionError(
                f"{owner}: processes is a number from {FEWEST_PROCESSES} up, not {count!r:.80}."
            )


@dataclass(frozen=True, kw_only=True)
class Sandbox(_Isolated):
    """Commands run under bubblewrap, and see the system's programs read-only.

    Args:
        network: Whether they share this machine's network, its private addresses included.
        allow_hosts: The names that they may reach, through a proxy, such as `*.example.org`.
        secrets: Credentials that the proxy adds to their requests.
        packages: What to install first, by manager: `pip` or `npm`.
        memory: The most that they may use together, in bytes or such as `"2G"`.
        processes: The most processes and threads.
        disk: The most that the session's files may take, as `memory`.
    """

    def __post_init__(self) -> None:
        self._check(("pip", "npm"))


@dataclass(frozen=True)
class Container(_Isolated):
    """Commands run in a container of `image`, which needs `bash` and `python3`.

    It takes the options of `Sandbox`, and `apt` among its `packages`.
    """

    image: str

    def __post_init__(self) -> None:
        if not isinstance(self.image, str) or not re.fullmatch(r"\w[\w./:@-]{0,511}", self.image):
            raise DefinitionError(f"{self.image!r:.80} is not an image, such as python:3.13-slim.")
        self._check(("apt", "pip", "npm"))


@dataclass(frozen=True)
class Local:
    """The workspace is the folder at `path`, and commands run with all of your rights."""

    path: str | os.PathLike[str]

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike) or not os.fspath(self.path):
            raise DefinitionError("Local needs the path of a folder.")


Environment = Sandbox | Container | Local


def size_in_bytes(given: int | str | None, what: str) -> int | None:
    """K, M, G and T are powers of 1,024, as they are to Docker."""
    if given is None:
        return None
    if match := re.fullmatch(
        r"(\d{1,19}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", str(given).strip().upper()
    ):
        size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
        if 0 < size < 2**60:
            return size
    raise DefinitionError(f'{what} is a size such as "512M" or "2G", not {given!r:.80}.')


def _secrets(given: object, owner: str) -> tuple[Secret, ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(s, Secret) for s in given):
        raise DefinitionError(f"{owner}: secrets must be a list of Secret(name, id, hosts=[...]).")
    names = [secret.name for secret in given]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise DefinitionError(f"{owner}: two secrets are named {twice}. Rename one.")
    return tuple(given)


def _packages(given: object, managers: Sequence[str], owner: str) -> dict[str, tuple[str, ...]]:
    if not isinstance(given, Mapping):
        raise DefinitionError(f'{owner}: packages must be such as {{"pip": ["pandas"]}}.')
    for manager, names in given.items():
        if not isinstance(names, list | tuple):
            raise DefinitionError(f"{owner}: the {manager} packages must be a list of names.")
        if names and manager not in managers:
            raise DefinitionError(
                f"{owner} cannot install packages with {manager!r:.80}, only with "
                f"{', '.join(managers)}. Use a Container whose image has them."
            )
        for name in names:
            if not (isinstance(name, str) and re.fullmatch(r"[\w@][ -~]{0,499}", name, re.ASCII)):
                raise DefinitionError(f"{owner}: {name!r:.80} is not a package for {manager}.")
    return {manager: tuple(names) for manager, names in given.items() if names}
