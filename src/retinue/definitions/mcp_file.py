"""Reads MCP servers from the JSON files that other MCP clients keep."""

import json
import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from retinue.core.errors import DefinitionError, InvalidInput, LimitExceeded
from retinue.core.limits import Limits
from retinue.definitions.placeholders import Placeholders, refuse_unset
from retinue.definitions.programs import check_command
from retinue.definitions.suggestions import suggest

log = logging.getLogger(__name__)

Server = TypeVar("Server")

_EDITOR_FOLDERS = ".vscode", ".cursor"
_TRANSPORTS = "stdio", "local", "http", "streamablehttp", "sse"
_FOR_OTHER_CLIENTS = {"alwaysallow", "autoapprove", "description", "gallery", "name", "version"}

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])")

_Text = Annotated[
    str, BeforeValidator(lambda v: json.dumps(v) if isinstance(v, int | float) else v)
]


def _called(*keys: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*keys))


class _Entry(BaseModel, extra="allow"):
    """One server. Its keys have been put in lower case."""

    type: str = "stdio"
    command: str | list[_Text] | None = None
    args: list[_Text] = []
    env: dict[str, _Text | None] = {}
    envfile: str | None = None
    cwd: str = "."
    url: str | None = _called("url", "serverurl", "httpurl")
    headers: dict[str, _Text] = {}
    only: list[str] | None = _called("tools", "includetools")
    without: list[str] | None = _called("disabledtools", "excludetools")
    disabled: bool = False
    enabled: bool = True


def read_servers(
    path: Path,
    names: Sequence[str],
    declare: Callable[..., Server],
    limits: Limits,
    unset: Callable[[str], str] = refuse_unset,
) -> list[Server]:
    """`declare` takes `MCPServer`'s arguments. No error quotes a value, which may be a secret."""
    path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (It never raises.)
    entries = _entries(path, _parse(path, limits))
    folder = path.parent.parent if path.parent.name in _EDITOR_FOLDERS else path.parent
    servers = []
    for name in dict.fromkeys(names or entries):
        if name not in entries:
            raise DefinitionError(f"{path} has no server `{name}`. {suggest(name, entries)}")
        try:
            entry = _Entry.model_validate(_lowered(entries[name]))
            if names or (entry.enabled and not entry.disabled):
                servers.append(declare(name, **_options(name, entry, Placeholders(folder, unset))))
        except ValidationError as invalid:
            error = invalid.errors()[0]
            place = ".".join(map(str, (name, *error["loc"][:1])))
            raise DefinitionError(f"{path}, at `{place}`: {error['msg']}.") from None
        except InvalidInput as error:
            raise DefinitionError(f"{path}, at `{name}`: {error}") from None
    return servers


def _parse(path: Path, limits: Limits) -> object:
    """JSON with comments and trailing commas, as editors allow. Both become blank space."""
    most = limits.team_file_bytes
    try:
        with path.open("rb") as file:
            source = file.read(most + 1)
        if len(source) > most:
            raise LimitExceeded(f"{path} is over {most:,} bytes (Limits.team_file_bytes).")
        text = source.decode("utf-8-sig")
        for extra in _COMMENT, _TRAILING_COMMA:
            text = extra.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
        return json.loads(text, object_pairs_hook=lambda pairs: _unrepeated(path, pairs))
    except OSError as error:
        raise DefinitionError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DefinitionError(f"{path} is not in UTF-8. Save it as that.") from None
    except json.JSONDecodeError as error:
        where = f"{path}:{error.lineno}:{error.colno}"
        raise DefinitionError(f"{where}: Not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise DefinitionError(f"{path} nests too deeply.") from None


def _unrepeated(path: Path, pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise DefinitionError(f"{path} has the key `{key}` twice in one object.")
        found[key] = value
    return found


def _lowered(given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise DefinitionError("Expected an object, with a `command` or a `url`.")
    return {key.lower(): value for key, value in given.items() if value is not None}


def _entries(path: Path, whole: object) -> dict[str, object]:
    """VS Code's settings have them under `mcp`, and a Claude Code plugin's file at the top."""
    if isinstance(whole, dict):
        top = _lowered(whole)
        top = top | _lowered(top["mcp"]) if isinstance(top.get("mcp"), dict) else top
        groups = [top[key] for key in ("mcpservers", "servers") if key in top]
        if groups and all(isinstance(group, dict) for group in groups):
            return _unrepeated(path, [pair for group in groups for pair in group.items()])
        if whole and all(isinstance(v, dict) and {"command", "url"} & {*v} for v in whole.values()):
            return whole
    raise DefinitionError(f"{path} has no `mcpServers` or `servers` that maps names to servers.")


def _options(name: str, entry: _Entry, expand: Placeholders) -> dict[str, Any]:
    if re.sub("[-_]", "", entry.type.lower()) not in _TRANSPORTS:
        raise DefinitionError("Its `type` must be stdio, http or sse.")
    if unknown := sorted((entry.model_extra or {}).keys() - _FOR_OTHER_CLIENTS):
        log.warning("The MCP server %r has keys that Retinue ignores: %r", name, unknown)
    only = None if entry.only is None or "*" in entry.only else entry.only
    url = expand.url(entry.url) if entry.url else None
    options = {"url": url, "only": only, "without": entry.without or ()}
    if not entry.command:
        return {**options, "headers": expand.values(entry.headers)}
    cwd, env = _path(entry.cwd, expand), _variables(entry, expand)
    command, args = _command(entry.command, cwd, expand), expand.words(entry.args, env)
    return {**options, "command": command, "args": args, "env": env, "cwd": cwd}


def _command(command: str | list[str], cwd: Path, expand: Placeholders) -> list[str]:
    """Most clients take text for one program, whose path may hold spaces. Cursor splits it."""
    if isinstance(command, str):
        program = expand.text(command)
        if " " not in command or os.path.isfile(cwd / program):  # noqa: PTH113 (It never raises.)
            return [program]
    return expand.words(check_command(command, "Its `command`"), ())


def _variables(entry: _Entry, expand: Placeholders) -> dict[str, str]:
    from_file: Mapping[str, str | None] = {}
    if entry.envfile:
        path = _path(entry.envfile, expand)
        try:
            with path.open(encoding="utf-8-sig") as file:
                from_file = dotenv_values(stream=file)
        except (OSError, UnicodeDecodeError) as error:
            why = error.strerror if isinstance(error, OSError) else "It is not in UTF-8"
            raise DefinitionError(f"Cannot read its `envFile`, {path}: {why}.") from None
    given = {name: value and expand.text(value) for name, value in entry.env.items()}
    return {name: value for name, value in {**from_file, **given}.items() if value is not None}


def _path(given: str, expand: Placeholders) -> Path:
    return expand.folder / os.path.expanduser(expand.text(given))  # noqa: PTH111
