"""`glob` and `grep`. Patterns come from a model, so matching has a deadline."""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated

import regex
from msgspec import Meta
from wcmatch import glob

from retinue.core.limits import Limits
from retinue.threads import to_tool_thread
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.builtin import WorkspaceAction
from retinue.tools.workspace.files import as_text, lines_of
from retinue.workspace.tree import PathRefused, Spot, Tree
from retinue.workspace.workspace import Workspace

MOST_RESULTS = 1000
SHOWN_OF_A_LINE = 400

Pattern = Annotated[str, Meta(min_length=1, max_length=4096)]


class _Search(WorkspaceAction, frozen=True):
    idempotent = True

    async def work(self, access: Access, context: RunContext, workspace: Workspace) -> str:
        return await to_tool_thread(self._report, workspace.tree, access.limits)

    def results(self, tree: Tree, limits: Limits, deadline: float) -> Iterator[str]:
        raise NotImplementedError

    def _report(self, tree: Tree, limits: Limits) -> str:
        found: list[str] = []
        results = self.results(tree, limits, time.monotonic() + limits.search_time)
        try:
            found.extend(islice(results, MOST_RESULTS + 1))
        except TimeoutError:
            why = f"The search was ended after {limits.search_time:g} s. Narrow it."
            raise ToolError("\n".join([why, *found])) from None
        if len(found) > MOST_RESULTS:
            found[-1] = f"[Only the first {MOST_RESULTS:,} are shown. Narrow the search.]"
        return "\n".join(found) or "(no matches)"


class Glob(_Search, frozen=True):
    """List the files whose path, from the folder `path`, matches a pattern such as
    `src/**/*.{py,pyi}`.
    """

    pattern: Pattern
    path: str | None = None

    tool = "glob"

    def results(self, tree: Tree, limits: Limits, deadline: float) -> Iterator[str]:
        start = "." if self.pattern.startswith("/") else self.path or "."
        pattern = tree.relative(self.pattern)
        for top in tree.tops:
            if self.pattern.startswith(f"{top}/"):
                start, pattern = top, self.pattern.removeprefix(f"{top}/")
        if pattern is None or ".." in pattern.split("/"):
            raise PathRefused("The pattern leads out of the folder. Give the folder as path.")
        return (spot.path for spot in _matching(tree, start, pattern, deadline))


class Grep(_Search, frozen=True):
    """Find the lines that match a regular expression, in the file or below the folder `path`.
    `glob`, such as `*.py`, narrows the files. Begin the pattern with (?i) to ignore case.
    """

    pattern: Pattern
    path: str | None = None
    glob: Pattern | None = None

    tool = "grep"

    def results(self, tree: Tree, limits: Limits, deadline: float) -> Iterator[str]:
        search = _compile(self.pattern, deadline)
        files = self.glob or "*"
        files = files if "/" in files else f"**/{files}"
        for spot in _matching(tree, self.path or ".", files, deadline):
            with suppress(FileNotFoundError, PermissionError, PathRefused), spot.open() as file:
                if (text := as_text(file)) is None:
                    continue
                with text:
                    for number, line in lines_of(text, limits.workspace_text_bytes, deadline):
                        if match := search(line):
                            yield f"{spot.path}:{number}:{_around(line, match.start())}"


def _matching(tree: Tree, start: str, pattern: str, deadline: float) -> Iterator[Spot]:
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    alternatives, _ = glob.translate(pattern.removeprefix("./"), flags=flags)
    matches = _compile("|".join(alternatives), deadline)
    with tree.locate(start) as top:
        prefix = f"{top.path}/"
    for spot in tree.files(start):
        if matches(spot.name if spot.path == top.path else spot.path.removeprefix(prefix)):
            yield spot


def _compile(pattern: str, deadline: float) -> Callable[[str], "regex.Match[str] | None"]:
    # `regex` unrolls counted repeats as it compiles, and compiling has no timeout.
    if math.prod(int(n) or 1 for n in re.findall(r"(?<![\\])\{\s*(\d+)", pattern)) > 10**5:
        raise ToolError("The pattern's repeat counts are too large. Use + or * for some.")
    try:
        compiled = regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ToolError(f"The pattern is not a regular expression: {error}.") from None

    def search(text: str) -> "regex.Match[str] | None":
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return compiled.search(text, timeout=left, concurrent=True)

    return search


def _around(line: str, index: int) -> str:
    if len(line) <= SHOWN_OF_A_LINE:
        return line
    start = max(0, index - SHOWN_OF_A_LINE // 4)
    end = start + SHOWN_OF_A_LINE
    return f"{'…' * (start > 0)}{line[start:end]}{'…' * (end < len(line))}"
