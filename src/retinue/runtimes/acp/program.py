"""A harness as declared, and how to launch it in a given place."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from retinue.catalog.redaction import redact
from retinue.core.resolver import WORKSPACE
from retinue.core.step import Workplace
from retinue.runtimes.acp.installs import locate
from retinue.workspace.processes import Launch

INHERITED = ("LANG", "LOGNAME", "PATH", "SHELL", "TERM", "USER")
SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]
    env: Mapping[str, str]
    sandboxed: bool
    readable: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"acp:{Path(self.command[0]).name}"

    def is_confined(self, place: Workplace) -> bool:
        return self.sandboxed and place.has_sandbox

    def folder_in(self, place: Workplace) -> str:
        """The workspace, by the path at which the harness sees it."""
        return WORKSPACE if self.is_confined(place) else place.folder

    @contextmanager
    def launch(self, place: Workplace, helper: Sequence[str]) -> Iterator[Launch]:
        """Start it before leaving this block. `helper` is a command that it must be able to run."""
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        env = {**inherited, "HOME": place.home, **self.env}
        if not self.is_confined(place):
            yield Launch(self.command, env, Path(place.folder))
            return
        argv, needs = locate(self.command, env.get("PATH"))
        helper_needs = locate(helper, None)[1] if helper else []
        with place.confine(argv, [*needs, *helper_needs, *self.readable]) as confined:
            yield Launch(confined.argv, env, Path("/"), confined.pass_fds)

    def redact(self, text: str) -> str:
        """Any variable that it was given may be a key."""
        for name, value in self.env.items():
            if len(value) >= SHORTEST_SECRET and name not in (*INHERITED, "HOME"):
                text = redact(text, [value], f"${name}")
        return text
