"""`web_search`, on the operator's search. A provider's own takes its place inside the runtime."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

import httpx2
import msgspec
from msgspec import Meta, Struct

from retinue.core.step import NO_SEARCH
from retinue.definitions.workspace_tools import WorkspaceTool
from retinue.threads import to_tool_thread
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.user_code import call_user
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.builtin import Action

MOST_RESULTS = 10


class _Page(Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Answer(Struct):
    results: list[_Page]
    unresponsive_engines: list[list[str]] = []


class WebSearch(Action, frozen=True):
    """Search the web, and get the title, address and an excerpt of the best pages."""

    query: Annotated[str, Meta(min_length=1, max_length=2000)]

    tool = "web_search"
    idempotent = True

    async def perform(self, access: Access, context: RunContext) -> object:
        search, seconds = access.search, access.limits.fetch_time
        if search is None:
            raise ToolError(NO_SEARCH)
        try:
            async with asyncio.timeout(seconds):
                if isinstance(search, str):
                    pages = _permitted(await _ask_searxng(search, self.query), access.tool)
                    return pages[:MOST_RESULTS] or "(no results)"
                return (
                    _permitted(await call_user(search, self.query), access.tool) or "(no results)"
                )
        except TimeoutError:
            raise ToolError(f"The search gave no answer within {seconds:g} s.") from None


async def _ask_searxng(address: str, query: str) -> list[dict[str, Any]]:
    """The operator chose the address, so it may be private. No message repeats it."""
    url = httpx2.URL(address)
    url = url.copy_with(path=f"{url.path.rstrip('/').removesuffix('/search')}/search")
    try:
        async with await to_tool_thread(httpx2.AsyncClient, timeout=None) as client:
            response = await client.get(url.copy_merge_params({"q": query, "format": "json"}))
        if response.status_code == httpx2.codes.FORBIDDEN:
            raise ToolError("SearXNG refused. Its operator must add json to its search.formats.")
        if not response.is_success:
            raise ToolError(f"The search answered {response.status_code}.")
        answer = msgspec.json.decode(response.content, type=_Answer)
    except (httpx2.HTTPError, msgspec.DecodeError) as error:
        raise ToolError(f"The search failed: {type(error).__name__}.") from None
    if answer.unresponsive_engines and not answer.results:
        failures = "; ".join(": ".join(each) for each in answer.unresponsive_engines)
        raise ToolError(f"The search engines did not answer. {failures}")
    return [msgspec.structs.asdict(page) for page in answer.results if page.url]


def _permitted(pages: Any, tool: WorkspaceTool) -> Any:
    if tool.allowed_domains is None and not tool.blocked_domains:
        return pages
    if not isinstance(pages, list | tuple) or not all(map(_url_of, pages)):
        raise ToolError("The search must return a list of pages, each with a url, to be filtered.")
    return [page for page in pages if tool.may_reach(urlsplit(_url_of(page)).hostname or "")]


def _url_of(page: object) -> str:
    return str((page.get("url") if isinstance(page, Mapping) else getattr(page, "url", "")) or "")
