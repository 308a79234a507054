"""Declaring where a session's workspace is, and what its commands can reach."""

import os
from dataclasses import dataclass

from retinue.core.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """Commands run under bubblewrap, and can write only the workspace.

    With `network`, they share this machine's network, its private addresses included.
    """

    network: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.network, bool):
            raise DefinitionError(f"Sandbox: network is True or False, not {self.network!r:.80}.")


@dataclass(frozen=True)
class Local:
    """The workspace is the folder at `path`, and commands run with all of your rights."""

    path: str | os.PathLike[str]

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike) or not os.fspath(self.path):
            raise DefinitionError("Local needs the path of a folder.")


Environment = Sandbox | Local
