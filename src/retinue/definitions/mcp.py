"""Declaring an MCP server."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from hashlib import sha256
from typing import NoReturn
from urllib.parse import urlsplit

from retinue.core.errors import DefinitionError
from retinue.definitions.programs import Command, check_command, check_variables
from retinue.definitions.tools import Approval

LONGEST_TOOL_NAME = 64  # OpenAI's limit, the lowest among the providers


@dataclass(frozen=True)
class MCPServer:
    """An MCP server whose tools an expert may call. It goes in the expert's `tools`.

    Args:
        name: Its tools appear as `mcp__<name>__<tool>`.
        command: A program that speaks MCP on stdio. It runs on the host, outside the sandbox.
        url: A streamable HTTP endpoint.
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
    url: str | None = None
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

    def _check_stdio(self, command: Command) -> None:
        object.__setattr__(self, "command", check_command(command, f"MCP server {self.name}"))
        check_variables(self.env, f"MCP server {self.name}")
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
        if self.env or self.cwd or self.credential_env:
            self._refuse("env, cwd and credential_env go with a command, not a url")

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
