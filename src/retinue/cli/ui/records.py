"""What commands print for programs: JSON, one value a line."""

import json
from typing import Any

import msgspec
import typer

from retinue.core.facts import Fact
from retinue.core.usage import Usage


def line(value: object) -> str:
    """ASCII only, so that it is exact and no terminal obeys any of it."""
    return json.dumps(msgspec.to_builtins(value, enc_hook=_from_pydantic))


def emit(value: object) -> None:
    typer.echo(line(value))


def usage(used: Usage) -> dict[str, Any]:
    cost = None if used.cost is None else float(used.cost)
    return {**msgspec.structs.asdict(used), "total_tokens": used.total_tokens, "cost": cost}


def event(fact: Fact) -> dict[str, Any]:
    return {"id": fact.id, **msgspec.to_builtins(fact)}


def _from_pydantic(value: object) -> object:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)
