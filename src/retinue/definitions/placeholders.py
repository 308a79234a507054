"""`${VARIABLE}` and its kin, as MCP clients' configuration files have them."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from retinue.core.errors import DefinitionError

_PLACEHOLDER = re.compile(
    r"""\$(?P<escaped>\$)?\{
    (?: (?P<kind>input|config|command):(?!-)(?P<id>[^{}]+)
      | (?:env:)?(?P<name>[A-Za-z_]\w*|/) (?::-(?P<default>(?:[^{}]|\{[^{}]*\})*+))?
    )\}""",
    re.VERBOSE | re.ASCII,
)


def refuse_unset(name: str) -> NoReturn:
    raise DefinitionError(f"The environment variable {name} is not set.")


@dataclass(frozen=True)
class Placeholders:
    """`folder` is the project's. `unset` is asked for a variable with no value and no default."""

    folder: Path
    unset: Callable[[str], str] = refuse_unset

    def text(self, text: str, own: Collection[str] = ()) -> str:
        """A value is put in as it is, and not searched for placeholders in turn."""
        return _PLACEHOLDER.sub(lambda found: self._value(found, own), text)

    def url(self, url: str) -> str:
        """Nothing can stand in for a part of a URL."""
        return replace(self, unset=refuse_unset).text(url)

    def values(self, mapping: Mapping[str, str]) -> dict[str, str]:
        return {name: self.text(value) for name, value in mapping.items()}

    def words(self, words: Sequence[str], own: Collection[str]) -> list[str]:
        """A variable that only the program has, among its `own`, is left for it to replace."""
        return [self.text(word, own) for word in words]

    def _value(self, found: re.Match[str], own: Collection[str]) -> str:
        name, default = found["name"], found["default"]
        if found["escaped"]:
            return found[0][1:]
        if found["kind"] == "input":  # An editor would ask for it.
            name = "INPUT_" + re.sub(r"\W", "_", found["id"]).upper()
        elif found["kind"]:
            raise DefinitionError(f"Only an editor knows {found[0]}. Write ${{VARIABLE}} there.")
        value = self._built_in(name) or os.environ.get(name)
        if value is None and name in own:
            return found[0]
        if not value and default is not None:
            return self.text(default, own)
        return self.unset(name) if value is None else value

    def _built_in(self, name: str) -> str | None:
        match name:
            case "workspaceFolder" | "CLAUDE_PROJECT_DIR":
                return str(self.folder)
            case "workspaceFolderBasename":
                return self.folder.name
            case "userHome":
                return str(Path.home())
            case "pathSeparator" | "/":
                return os.sep
        return None
