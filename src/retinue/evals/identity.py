"""Digests that say whether stored work was done for the same thing."""

import inspect
import re
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec.structs import astuple
from pydantic_core import to_json

from retinue.core.delegation.authority import Role
from retinue.definitions.expert import Expert, declared_tools
from retinue.definitions.flows import FlowRuntime
from retinue.definitions.team import Team
from retinue.definitions.team_spec import compile_team
from retinue.definitions.tools import Tool

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_OF_A_TOOL = ("name", "description", "parameters", "approval")


def digest(*values: object) -> str:
    written = to_json(values, bytes_mode="hex", fallback=_described)
    return sha256(written).hexdigest()[:20]


def team_digest(root: Expert[Any] | Team[Any], default_model: object) -> str:
    """Of each expert's model, settings, instructions, tools and role, and their code's files."""
    team = compile_team(root)
    members = team.root, *team.members.values(), *team.speakers.values()
    return digest(root.id, *([_expert(m.expert, default_model), _role(m.role)] for m in members))


def model_of(expert: Expert[Any], default: object) -> str:
    model = expert.runtime.name if expert.runtime else expert.model or default
    return str(getattr(model, "model_id", model))


def source_of(code: object) -> str:
    """A digest of the file that defines a function, or an object's class."""
    with suppress(TypeError, OSError):
        defined = inspect.unwrap(code) if inspect.isroutine(code) else type(code)
        path = Path(inspect.getfile(defined))
        return _file_digest(path, path.stat().st_mtime_ns)
    return ""


@cache
def _file_digest(path: Path, modified: int) -> str:
    return digest(path.read_bytes())


def _expert(expert: Expert[Any], default_model: object) -> list[object]:
    tools = declared_tools(expert)
    code = [expert.instructions, *expert.hooks, *(t.function for t in tools if isinstance(t, Tool))]
    if isinstance(expert.runtime, FlowRuntime):
        code.append(expert.runtime.function)
    return [
        *(expert.id, expert.description, expert.instructions, expert.output_schema),
        *(model_of(expert, default_model), dict(expert.model_settings or {})),
        *([getattr(tool, key, None) for key in _OF_A_TOOL] for tool in tools),
        *map(source_of, code),
    ]


def _role(role: Role) -> list[object]:
    """A set's order differs from one process to the next."""
    return [sorted(each) if isinstance(each, frozenset) else each for each in astuple(role)]


def _described(value: object) -> str:
    return _ADDRESS.sub("", repr(value))
