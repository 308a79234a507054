"""Declaring an MCP server."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from retinue.core.errors import DefinitionError
from retinue.core.limits import Limits
from retinue.definitions.programs import Command, check_command, check_variables
from retinue.definitions.tools import Approval

LONGEST_TOOL_NAME = 64  # OpenAI's limit, the lowest among the providers

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class MCPServer:
    """An MCP server whose tools an expert may call. It goes in the expert's `tools`.

    Args:
        name: Its tools appear as `mcp__<name>__<tool>`.
        command: A program that speaks MCP on stdio. It runs on the host, outside the sandbox.
        args: More arguments for the command.
        url: An HTTP endpoint.
        headers: Headers for every request to the URL. They are never stored.
        env: Variables for the command. It inherits only a few, such as `PATH` and `HOME`.
        cwd: The command's working directory.
        credential: The id of a credential: the URL's bearer token, or the command's secret.
        credential_env: The variable in which the command gets its secret.
        only: The tools to offer, by the server's names for them; by default, all.
        without: Tools to leave out.
        approval: As in `@tool`, or a bool for each tool's name, with `"*"` for the rest.
        idempotent: The tools whose calls may be sent again after a crash or a lost connection.
        timeout: Seconds after which a running call is given up.
        guarded: Whether the URL is untrusted, and so may not lead to a private address.
    """

    name: str
    _: KW_ONLY
    command: Command | None = None
    args: Sequence[str | os.PathLike[str]] = ()
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | os.PathLike[str] | None = None
    credential: str | None = None
    credential_env: str | None = None
    only: Sequence[str] | None = None
    without: Sequence[str] = ()
    approval: Approval | Mapping[str, bool] = False
    idempotent: Sequence[str] = ()
    timeout: float = 600
    guarded: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not 0 < len(self.name) <= 255:
            raise DefinitionError("An MCP server needs a name of 1 to 255 characters.")
        if (self.command is None) == (self.url is None):
            self._refuse("give it either a command or a url")
        if self.command is not None:
            self._check_stdio(self.command)
        else:
            self._check_http()
        self._check_policy()

    @staticmethod
    def from_file(
        path: str | os.PathLike[str], *names: str, approval: Approval | Mapping[str, bool] = False
    ) -> "list[MCPServer]":
        """The servers of a `.mcp.json`, as Claude Code, Cursor or VS Code would read it.

        These are the ones named or, by default, all that are not disabled. `${VARIABLE}` is
        replaced from the environment now.
        """
        from retinue.definitions.mcp_file import read_servers  # pydantic is slow to import.

        return read_servers(Path(path), names, partial(MCPServer, approval=approval), Limits())

    def _check_stdio(self, command: Command) -> None:
        object.__setattr__(self, "command", check_command(command, f"MCP server {self.name}"))
        check_variables(self.env, f"MCP server {self.name}")
        words = self.args if isinstance(self.args, list | tuple) else [None]
        if not all(isinstance(word, str | os.PathLike) for word in words):
            self._refuse("args must be a list of text. Put numbers in quotes")
        object.__setattr__(self, "args", tuple(map(os.fspath, self.args)))
        if self.headers:
            self._refuse("headers go with a url, not a command")
        if self.guarded:
            self._refuse("a guarded server needs a url, and cannot run a command")
        if (self.credential is None) != (self.credential_env is None):
            self._refuse("give credential and credential_env, the variable for it, together")

    def _check_http(self) -> None:
        try:
            url = urlsplit(str(self.url))
        except ValueError:
            url = urlsplit("")
        if url.scheme not in ("http", "https") or not url.hostname:
            self._refuse("the url must begin with http:// or https://, and name a host")
        if url.username or url.password:
            self._refuse("keep secrets out of the url, and pass a credential")
        if self.args or self.env or self.cwd or self.credential_env:
            self._refuse("args, env, cwd and credential_env go with a command, not a url")
        object.__setattr__(self, "args", ())
        self._check_headers()

    def _check_headers(self) -> None:
        """No message quotes a value, nor a bad name, which may be a whole header."""
        if not isinstance(self.headers, Mapping):
            self._refuse("headers must map names to text")
        for name, value in self.headers.items():
            if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
                self._refuse("a header's name may not be empty, or hold a space or a colon")
            if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
                self._refuse(f"the header {name} must be one line of ASCII text")
            if self.credential and name.lower() == "authorization":
                self._refuse("give it a credential or an Authorization header, not both")
        object.__setattr__(self, "headers", {k: v.strip() for k, v in self.headers.items()})

    def _check_policy(self) -> None:
        lists = {"only": self.only or (), "without": self.without, "idempotent": self.idempotent}
        for option, names in lists.items():
            if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
                self._refuse(f"{option} must be a list of tool names")
        rule = self.approval
        verdicts = rule.values() if isinstance(rule, Mapping) else [rule]
        if not callable(rule) and not all(isinstance(verdict, bool) for verdict in verdicts):
            self._refuse("approval must be a bool, a function, or a bool for each tool's name")
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            self._refuse("timeout must be positive seconds")

    def _refuse(self, why: str) -> NoReturn:
        raise DefinitionError(f"MCP server {self.name}: {why}.")


def tool_name(server: str, tool: str) -> str:
    """The name that a model sees. One that had to be altered ends in a hash of the original."""
    whole = f"mcp__{server}__{tool}"
    if len(whole) <= LONGEST_TOOL_NAME and _plain(whole) == whole and "__" not in f"{server}_":
        return whole
    digest = sha256(ascii((server, tool)).encode()).hexdigest()[:8]
    return f"{_plain(f'mcp__{server[:20]}__{tool}')[: LONGEST_TOOL_NAME - 9]}_{digest}"


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
