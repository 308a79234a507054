"""Checks a team file against its format, and words what is wrong for the person who wrote it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from retinue.core.errors import DefinitionError, InvalidInput, NotFound
from retinue.core.limits import Limits
from retinue.definitions.suggestions import nearest, suggest
from retinue.definitions.team_file.document import Place, YamlDocument
from retinue.definitions.team_file.format.teams import TeamFile
from retinue.definitions.team_file.references import is_reference
from retinue.definitions.workspace_tools import WORKSPACE_TOOLS

MISTAKES_SHOWN = 20

_EXPECTED = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "list_type": "a list, such as [a, b]",
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
}


@dataclass(frozen=True)
class Source:
    """A well-formed team file. Reading one imports nothing that it names."""

    document: YamlDocument
    content: TeamFile
    limits: Limits

    @property
    def folder(self) -> Path:
        """What the file's paths and modules are relative to."""
        return self.document.path.parent.absolute()

    def path(self, given: str) -> Path:
        return self.folder / os.path.expanduser(given)  # noqa: PTH111 (It never raises.)

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Gives a line to the errors of the definitions themselves."""
        try:
            yield
        except (InvalidInput, NotFound) as error:
            raise self.document.mistake(place, str(error)) from error.__cause__


def read(path: Path, limits: Limits) -> Source:
    document = YamlDocument(path, limits)
    try:
        return Source(document, TeamFile.model_validate(document.data), limits)
    except ValidationError as invalid:
        found = [each for error in invalid.errors()[:MISTAKES_SHOWN] for each in explain(error)]
        found = sorted(found[:MISTAKES_SHOWN], key=lambda each: document.line(each[0]))
        raise DefinitionError("\n".join(str(document.mistake(*each)) for each in found)) from None


def explain(error: ErrorDetails) -> Iterator[tuple[Place, str]]:
    place = [step for step in error["loc"] if not str(step).startswith(("<", "[key]"))]
    given, context = error["input"], error.get("ctx", {})
    match error["type"]:
        case "unknown_keys":
            for key, hint in context["hints"].items():
                yield [*place, key], f"Unknown key `{key}` in {_name(place)}. {hint}"
        case "unknown_kind" if isinstance(given, dict) and given:
            first, value = next(iter(given.items()))
            hint = _hint_at_kind(first, value, error["msg"].split(", "))
            yield place, f"`{first}` does not say what {_name(place)} is. {hint}"
        case "unknown_kind":
            yield place, f"{_name(place)} needs one of the keys {error['msg']}."
        case "literal_error" if place == ["environment"]:
            ways = "`sandbox`, `{sandbox: {network: true}}` or `{local: PATH}`"
            yield place, f"Expected `environment` to be {ways}, not {_describe(given)}."
        case "missing":
            yield place, f"The key `{place[-1]}` is missing from {_name(place[:-1])}."
        case "string_pattern_mismatch":  # What was given may be the secret itself.
            yield place, f"{_name(place)} takes the name of a variable, not its value."
        case "dict_type" if place[-1] in ("env", "headers"):  # So may this.
            yield place, f"Expected {_name(place)} to be {_EXPECTED['dict_type']}."
        case "too_short":
            yield place, f"{_name(place)} is empty."
        case kind:
            expected = _EXPECTED.get(kind) or error["msg"].removeprefix("Input should be ")
            yield place, f"Expected {_name(place)} to be {expected}, not {_describe(given)}."


def _hint_at_kind(key: object, value: object, kinds: list[str]) -> str:
    """A tool is often written as YAML that looks right: `shop: refund`, or `bash: {...}`."""
    if "use" in kinds and nearest(key, kinds) is None:
        if key in WORKSPACE_TOOLS or is_reference(str(key)):
            return f"Did you mean `use: {key}`?"
        if isinstance(value, str) and key != "name" and is_reference(f"{key}:{value}"):
            return f"Did you mean `{key}:{value}`, with no space?"
    return suggest(key, kinds)


def _name(place: Place) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return f"`{path.removeprefix('.')}`" if path else "the team file"


def _describe(given: object) -> str:
    match given:
        case dict():
            return "a mapping"
        case list():
            return "a list"
        case None:
            return "nothing"
        case bool():
            return str(given).lower()
    return f"{given!r:.60}"
