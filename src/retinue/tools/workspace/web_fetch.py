"""`web_fetch`. It runs on the host, so every connection passes the address guard."""

import asyncio

import httpx2

from retinue.catalog.contents import too_large
from retinue.threads import to_tool_thread
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.builtin import Action
from retinue.tools.workspace.files import as_attachment

MOST_REDIRECTS = 10


class WebFetch(Action, frozen=True):
    """Fetch a public http or https URL. A page comes back as Markdown; other text, images and
    PDFs come as they are.
    """

    url: str

    tool = "web_fetch"
    idempotent = True

    async def perform(self, access: Access, context: RunContext) -> object:
        limits = access.limits
        client = await to_tool_thread(access.guard().client, timeout=None)
        try:
            async with client, asyncio.timeout(limits.fetch_time):
                response, body = await _get(client, self.url.strip(), access)
        except TimeoutError:
            raise ToolError(f"There was no full answer within {limits.fetch_time:g} s.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ToolError(f"The fetch failed: {str(error) or type(error).__name__}") from None
        content = await to_tool_thread(_readable, response, body)
        if response.is_error:
            detail = content[:2000] if isinstance(content, str) else ""
            raise ToolError(f"The server answered {response.status_code}.\n{detail}")
        return content


async def _get(
    client: httpx2.AsyncClient, url: str, access: Access
) -> tuple[httpx2.Response, bytes]:
    """Redirects are followed here, since the client would read each one's body whole."""
    request = client.build_request("GET", url, headers={"User-Agent": "retinue"})
    limit = access.limits.workspace_text_bytes
    for _ in range(MOST_REDIRECTS + 1):
        if not access.tool.may_reach(host := request.url.raw_host.decode()):
            raise ToolError(f"{host or url:.300} is not among the domains that you may fetch.")
        response = await client.send(request, stream=True)
        try:
            if response.next_request is None:
                body = bytearray()
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > limit:
                        raise too_large("The answer", limit, "workspace_text_bytes")
                return response, bytes(body)
        finally:
            await response.aclose()
        request = response.next_request
    raise ToolError(f"The URL redirects more than {MOST_REDIRECTS} times.")


def _readable(response: httpx2.Response, body: bytes) -> object:
    if attachment := as_attachment(body, response.url.path.rpartition("/")[2] or "document"):
        return attachment
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type in ("text/html", "application/xhtml+xml"):
        from bs4 import BeautifulSoup
        from markdownify import MarkdownConverter

        page = BeautifulSoup(body, "html.parser", from_encoding=response.charset_encoding)
        return MarkdownConverter(heading_style="atx").convert_soup(page).strip() or "(empty page)"
    text = body.decode(response.encoding or "utf-8", "replace")
    if "\0" in text[:8192]:
        raise ToolError(f"The answer is {media_type or 'binary'}, which cannot be shown.")
    return text or "(empty answer)"
