"""Declaring a program to run, such as an MCP server or a harness."""

import os
import shlex
from collections.abc import Mapping, Sequence

from retinue.core.errors import DefinitionError

Command = str | Sequence[str | os.PathLike[str]]


def check_command(command: Command, owner: str) -> tuple[str, ...]:
    """The program and its arguments. Text is split as a shell would, but nothing is expanded."""
    try:
        given = shlex.split(command) if isinstance(command, str) else command
        words = [os.fspath(word) for word in given]
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{owner}: the command cannot be read ({error}).") from None
    if not words:
        raise DefinitionError(f"{owner}: the command is empty.")
    return tuple(words)


def check_variables(env: Mapping[str, str], owner: str) -> None:
    if not isinstance(env, Mapping) or not all(isinstance(x, str) for x in (*env, *env.values())):
        raise DefinitionError(f"{owner}: env must map names to text. Put numbers in quotes.")
