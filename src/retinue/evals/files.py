"""A dataset's file, in any of its formats, as plain data that remembers its lines."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from retinue.core.documents import marked_encoding
from retinue.core.errors import DefinitionError, LimitExceeded
from retinue.core.limits import Limits
from retinue.definitions.suggestions import suggest
from retinue.definitions.team_file.document import Place, YamlDocument

_COLUMNS = ("name", "inputs", "expected_output")
_METADATA = "metadata."
_BETWEEN = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class File:
    """`data` is a dataset, or a list of cases."""

    path: Path
    data: Any
    line: Callable[[Place], int]

    def mistake(self, place: Place, message: str) -> DefinitionError:
        return _mistake(self.path, self.line(place), message)


def read(path: Path, limits: Limits) -> File:
    match path.suffix.lower():
        case ".yaml" | ".yml":
            document = YamlDocument(path, limits, needs="cases")
            return File(path, document.data, document.line)
        case ".json":
            text = _text(path, limits)
            return File(path, _json(path, text, 1), partial(_line_in_json, text))
        case ".jsonl" | ".ndjson":
            lines = enumerate(_text(path, limits).split("\n"), 1)
            rows = [(number, _json(path, line, number)) for number, line in lines if line.strip()]
        case ".csv" | ".tsv":
            rows = list(_table(path, _text(path, limits)))
        case _:
            raise DefinitionError(f"{path}: A dataset is a .yaml, .json, .jsonl or .csv file.")
    return File(path, [row for _, row in rows], lambda at: rows[int(at[0])][0] if at else 1)


def _mistake(path: Path, line: int, message: str) -> DefinitionError:
    return DefinitionError(f"{path}:{line}: {message}")


def _text(path: Path, limits: Limits) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limits.dataset_bytes + 1)
    except OSError as error:
        raise DefinitionError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limits.dataset_bytes:
        raise LimitExceeded(
            f"{path} is over {limits.dataset_bytes:,} bytes (Limits.dataset_bytes)."
        )
    try:
        text = data.decode(marked_encoding(data) or "utf-8")
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        raise _mistake(path, line, "This is not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        raise _mistake(path, 1, "This is not UTF-8 text. Save the file as UTF-8.")
    return io.StringIO(text, newline=None).read()


def _json(path: Path, text: str, line: int) -> Any:
    def unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise _mistake(path, line, f"An object from here on has the key {key!r:.80} twice.")
        return found

    try:
        return json.loads(text, object_pairs_hook=unrepeated)
    except json.JSONDecodeError as error:
        problem = f"Not valid JSON, at column {error.colno}: {error.msg.removesuffix(' at')}."
        raise _mistake(path, line + error.lineno - 1, problem) from None
    except DefinitionError:
        raise
    except (RecursionError, ValueError):
        raise _mistake(path, line, "This nests too deep, or a number is too long.") from None


def _line_in_json(text: str, place: Place) -> int:
    """The line of a value, or of what would hold it if it is absent."""
    start = len(text) - len(text.lstrip())
    for step in place:
        start = next((at for key, at in _members(text, start) if key == step), start)
    return text.count("\n", 0, start) + 1


def _members(text: str, start: int) -> Iterator[tuple[str | int, int]]:
    """The key or index, and the position, of each value in the object or array at a position."""

    def past(at: int) -> int:
        return _BETWEEN.match(text, at).end()  # type: ignore[union-attr]

    decode, at, index = json.JSONDecoder().raw_decode, past(start + 1), 0
    while text[start] in "[{" and text[at] not in "]}":
        key, at = decode(text, at) if text[start] == "{" else (index, at)
        yield key, past(at)
        at, index = past(decode(text, past(at))[1]), index + 1


def _table(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    rows = _rows(path, text)
    line, heads = next(rows, (1, []))
    columns = _columns(path, line, heads)
    for line, cells in rows:
        if any(cell and not "".join(columns[n : n + 1]) for n, cell in enumerate(cells)):
            advice = "Name it, or put quotes around text that holds the separator."
            raise _mistake(path, line, f"This row has a value in a column with no name. {advice}")
        case: dict[str, Any] = {}
        for column, cell in zip(columns, cells, strict=False):
            if cell and column.startswith(_METADATA):
                case.setdefault("metadata", {})[column.removeprefix(_METADATA)] = cell
            elif cell:
                case[column] = cell
        yield line, case


def _rows(path: Path, text: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with its first line. The header shows the separator."""
    header = text.lstrip("\n ").partition("\n")[0]
    separator = max(",;\t", key=header.count) if path.suffix.lower() == ".csv" else "\t"
    if separator not in header:  # One column, whose text may hold commas.
        separator = "\t"
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        problem = f"Not valid CSV: {error}. Check the quotes of the row that begins here."
        raise _mistake(path, line, problem) from None


def _columns(path: Path, line: int, heads: list[str]) -> list[str]:
    """Any other column is metadata, unless it may be one of ours under a wrong name."""
    names = [re.sub(r"[\s-]+", "_", head.lower()) for head in heads]
    is_complete = {"inputs", "expected_output"} <= set(names)
    for place, name in enumerate(names):
        if name in ("evaluators", "tickets", "context"):
            raise _mistake(path, line, f"A table cannot hold `{name}`. Use YAML or JSON.")
        if name and name not in _COLUMNS and not name.startswith(_METADATA):
            if not is_complete:
                raise _mistake(
                    path,
                    line,
                    f"Unknown column {heads[place]!r:.80}. {suggest(name, _COLUMNS)} The first row "
                    "names the columns, and one of your own is named as in `metadata.topic`.",
                )
            names[place] = _METADATA + name
    if repeated := [name for name, times in Counter(names).items() if name and times > 1]:
        raise _mistake(path, line, f"Two columns are named `{repeated[0]}`.")
    if heads and "inputs" not in names:
        raise _mistake(path, line, "No column is named `inputs`. It holds the prompts.")
    return names
