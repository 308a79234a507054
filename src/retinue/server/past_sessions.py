"""The tool with which a dream reads the sessions that it was given, straight from their logs."""

from collections.abc import Sequence
from typing import Any

from retinue.core.context.summaries import as_text
from retinue.core.scope import Scope
from retinue.definitions.tools import Tool, tool
from retinue.service.history import read_history
from retinue.service.tenancy import Tenancy

_BYTES_PER_CHARACTER = 4  # at most, so that a page is never clipped in its turn


def session_reader(tenancy: Tenancy, ids: Sequence[str]) -> Tool[..., Any]:
    size = max(tenancy.wiring.options.limits.shown_output_bytes // _BYTES_PER_CHARACTER - 100, 100)

    @tool(idempotent=True)
    async def read_session(session_id: str, page: int = 1) -> str:
        """Read a past session's conversation, a page at a time."""
        if session_id not in ids:
            return f"That is not one of your sessions, which are: {', '.join(ids)}."
        [root] = await read_history(await tenancy.current(session_id), Scope.root())
        text = as_text(root.messages) or "(Nothing was said.)"
        pages = -(-len(text) // size)
        if not 1 <= page <= pages:
            return f"It has the pages 1 to {pages}."
        return f"[Page {page} of {pages}]\n{text[(page - 1) * size : page * size]}"

    return read_session
