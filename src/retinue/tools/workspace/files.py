"""`read`, `write` and `edit`."""

import io
import re
import threading
import time
from collections.abc import Iterator
from typing import IO, Annotated

from msgspec import Meta

from retinue.catalog.contents import too_large
from retinue.core.content import Document, Image
from retinue.core.documents import HEAD, PDF, marked_encoding, signature_type
from retinue.core.limits import Limits
from retinue.definitions.returns import LARGEST_ATTACHMENT
from retinue.threads import to_tool_thread
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.builtin import WorkspaceAction
from retinue.workspace.tree import Tree
from retinue.workspace.workspace import Workspace

_ROOM_FOR_THE_FOOTER = 128

# Calls in one reply run at once, and two edits of one file must both stand.
_changing = threading.Lock()


def as_attachment(data: bytes, name: str) -> Image | Document | None:
    """Known by its first bytes, not its name: a provider refuses an image of the wrong type."""
    if (media_type := signature_type(data)) is None:
        return None
    return Document(data, media_type, name) if media_type == PDF else Image(data, media_type)


def as_text(file: IO[bytes]) -> IO[str] | None:
    """UTF-8, or what a byte-order mark says. None if the file is not text."""
    start = file.read(HEAD)
    file.seek(0)
    if (encoding := marked_encoding(start)) is None and b"\0" in start:
        return None
    return io.TextIOWrapper(file, encoding or "utf-8", "replace", newline="\n")


def lines_of(file: IO[str], longest: int, deadline: float) -> Iterator[tuple[int, str]]:
    """Each line with its number, less what it has past `longest` characters."""
    number, continues = 0, False
    while piece := file.readline(longest):
        if time.monotonic() > deadline:
            raise TimeoutError("That took too long (Limits.search_time). Ask for less at once")
        if not continues:
            number += 1
            yield number, piece.rstrip("\r\n")
        continues = not piece.endswith("\n")


class Read(WorkspaceAction, frozen=True):
    """Read a text file, with line numbers, or look at an image or a PDF. `view_range` is the
    first and the last line, counted from 1; a last line of -1 means the end.
    """

    file_path: str
    view_range: Annotated[list[int], Meta(min_length=2, max_length=2)] | None = None

    tool = "read"
    idempotent = True

    async def work(self, access: Access, context: RunContext, workspace: Workspace) -> object:
        return await to_tool_thread(self._read, workspace.tree, access.limits)

    def _read(self, tree: Tree, limits: Limits) -> object:
        with tree.locate(self.file_path) as spot, spot.open() as file:
            start = file.read(HEAD)
            if as_attachment(start, spot.name):
                if len(data := start + file.read(LARGEST_ATTACHMENT)) > LARGEST_ATTACHMENT:
                    raise ToolError(f"{spot.path} is over {LARGEST_ATTACHMENT:,} bytes: too large.")
                return as_attachment(data, spot.name)
            file.seek(0)
            if (text := as_text(file)) is None:
                raise ToolError(f"{spot.path} is neither UTF-8 text, an image nor a PDF.")
            with text:
                return self._numbered(text, limits)

    def _numbered(self, file: IO[str], limits: Limits) -> str:
        first, last = self.view_range or (1, -1)
        shown: list[str] = []
        room, number = limits.shown_output_bytes - _ROOM_FOR_THE_FOOTER, 0
        deadline = time.monotonic() + limits.search_time
        for number, line in lines_of(file, limits.workspace_text_bytes, deadline):
            if 0 < last < number:
                break
            if number >= first:
                text = f"{number}\t{line}"
                if (room := room - len(text.encode()) - 1) < 0 and shown:
                    shown.append(f"[For more, read with view_range=[{number}, {last}].]")
                    break
                shown.append(text)
        return "\n".join(shown) or ("(no lines in that range)" if number else "(empty file)")


class Write(WorkspaceAction, frozen=True):
    """Create a text file, or replace one whole. Missing folders are made."""

    file_path: str
    content: str

    tool = "write"
    idempotent = True

    async def work(self, access: Access, context: RunContext, workspace: Workspace) -> str:
        return await to_tool_thread(self._write, workspace.tree)

    def _write(self, tree: Tree) -> str:
        data = self.content.encode()
        with _changing, tree.locate(self.file_path, write=True) as spot:
            spot.write(data)
        return f"Wrote {len(data):,} bytes to {spot.path}."


class Edit(WorkspaceAction, frozen=True):
    """Replace exact text in a file. `old_string` must occur once, unless `replace_all` is set.
    Leave out the line numbers that `read` shows.
    """

    file_path: str
    old_string: Annotated[str, Meta(min_length=1)]
    new_string: str
    replace_all: bool = False

    tool = "edit"

    async def work(self, access: Access, context: RunContext, workspace: Workspace) -> str:
        return await to_tool_thread(self._edit, workspace.tree, access.limits.workspace_text_bytes)

    def _edit(self, tree: Tree, limit: int) -> str:
        with _changing:
            with tree.locate(self.file_path) as spot, spot.open() as file:
                data = file.read(limit + 1)
            if len(data) > limit:
                raise too_large(spot.path, limit, "workspace_text_bytes")
            if (encoding := marked_encoding(data)) in ("utf-16", "utf-32"):
                raise ToolError(f"{spot.path} is {encoding.upper()}, and edit works on UTF-8.")
            old, new = self.old_string.encode(), self.new_string.encode()
            if 0 < data.count(b"\r\n") == data.count(b"\n"):  # `read` does not show them.
                old, new = (re.sub(rb"\r?\n", b"\r\n", text) for text in (old, new))
            count = self._occurrences(data, old, spot.path)
            if len(data) + count * (len(new) - len(old)) > limit:
                raise too_large(f"{spot.path}, so edited,", limit, "workspace_text_bytes")
            with tree.locate(spot.path, write=True) as spot:
                spot.write(data.replace(old, new))
        return f"Replaced {count} occurrence{'s' * (count > 1)} in {spot.path}."

    def _occurrences(self, data: bytes, old: bytes, path: str) -> int:
        if (count := data.count(old)) == 0:
            raise ToolError(f"old_string is not in {path}. Read the file, and copy it exactly.")
        if count > 1 and not self.replace_all:
            raise ToolError(
                f"old_string occurs {count} times in {path}. Include more of the text around it, "
                "or set replace_all."
            )
        return count
