"""A YAML file as plain data that remembers its lines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from retinue.core.errors import DefinitionError, InvalidInput, LimitExceeded
from retinue.core.limits import Limits

Place = Sequence[str | int]
"""The keys and indexes that lead from the top of a document to one of its values."""

_NO_BREAK = "\N{NO-BREAK SPACE}".encode()


class _Constructor(SafeConstructor):
    """Leaves as text the scalars that JSON has no type for."""


for _tag in "timestamp", "value":
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


class YamlDocument:
    def __init__(self, path: Path, limits: Limits, needs: str = "experts") -> None:
        self.path = path
        self._limits = limits
        self._extents: dict[int, tuple[int, int] | None] = {}
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Constructor
        yaml.max_depth = limits.nesting
        source = self._read()
        try:
            self._root: Node | None = yaml.compose(source)
            if self._root is None:
                raise DefinitionError(f"{path} is empty. Declare at least one of `{needs}`.")
            self._extent(self._root)
            self.data: Any = yaml.constructor.construct_document(self._root)
        except MaxDepthExceededError as error:
            raise self._too_deep(error.problem_mark.line) from None
        except MarkedYAMLError as error:
            raise self._unreadable(error, source) from None
        except ReaderError as error:
            raise DefinitionError(
                f"{path} is not text that YAML allows ({error.reason}, at position "
                f"{error.position}). Save it as UTF-8."
            ) from None
        except InvalidInput:
            raise
        except (ValueError, TypeError, KeyError) as error:  # Such as `!!int x`.
            raise DefinitionError(f"{path} holds a value that is not valid: {error}") from None

    def mistake(self, place: Place, message: str) -> DefinitionError:
        return DefinitionError(f"{self.path}:{self.line(place)}: {message}")

    def line(self, place: Place) -> int:
        """The line of a value, or of what would hold it if it is absent."""
        node = self._root
        line: int = node.start_mark.line if node else 0
        for step in place:
            if isinstance(node, SequenceNode) and isinstance(step, int):
                key = node = node.value[step]
            elif isinstance(node, MappingNode) and (
                pairs := [pair for pair in node.value if pair[0].value == str(step)]
            ):
                key, node = pairs[-1]  # Merged keys come first, and lose.
            else:
                break
            line = key.start_mark.line
        return line + 1

    def _read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                source = file.read(self._limits.team_file_bytes + 1)
        except OSError as error:
            raise DefinitionError(f"Cannot read {self.path}: {error.strerror}.") from None
        if len(source) > self._limits.team_file_bytes:
            raise self._too_large(f"{self.path} is")
        return source

    def _extent(self, node: Node) -> tuple[int, int]:
        """A node's size and depth with its aliases expanded. Visits each node once."""
        line = node.start_mark.line
        if id(node) in self._extents:
            if (known := self._extents[id(node)]) is None:  # It contains itself.
                raise self._too_deep(line)
            return known
        if not isinstance(node, MappingNode | SequenceNode):
            return len(node.value) + 1, 1
        self._extents[id(node)] = None
        is_mapping = isinstance(node, MappingNode)
        children = [each for pair in node.value for each in pair] if is_mapping else node.value
        extents = [self._extent(child) for child in children]
        size = 1 + sum(size for size, _ in extents)
        depth = 1 + max((depth for _, depth in extents), default=0)
        if depth > self._limits.nesting:
            raise self._too_deep(line)
        if size > self._limits.team_file_bytes:
            raise self._too_large(f"{self.path}:{line + 1}: With its aliases expanded, this is")
        self._extents[id(node)] = size, depth
        return size, depth

    def _too_large(self, subject: str) -> LimitExceeded:
        limit = self._limits.team_file_bytes
        return LimitExceeded(f"{subject} over {limit:,} bytes (Limits.team_file_bytes).")

    def _too_deep(self, line: int) -> LimitExceeded:
        return LimitExceeded(
            f"{self.path}:{line + 1}: This nests deeper than {self._limits.nesting} levels "
            "(Limits.nesting)."
        )

    def _unreadable(self, error: MarkedYAMLError, source: bytes) -> DefinitionError:
        line = (error.problem_mark or error.context_mark).line + 1
        lines = source.splitlines()
        problem = str(error.problem or error.context)
        if isinstance(error, DuplicateKeyError):
            problem = problem.partition(" with value ")[0]
        elif spaced := [n for n in (line - 1, line) if _NO_BREAK in b"".join(lines[n - 1 : n])]:
            line, problem = spaced[0], "found a no-break space. Type an ordinary one"
        elif "'\\t'" in problem:
            problem = "found a tab. Indent with spaces"
        elif problem.startswith("mapping values are not allowed"):
            problem += '. Check the indentation, and quote text that holds ": "'
        elif error.context and error.context_mark and error.problem:
            problem = f"{error.context} from line {error.context_mark.line + 1}, {problem}"
        return DefinitionError(f"{self.path}:{line}: Not valid YAML: {problem}.")
