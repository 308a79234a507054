"""The console's routers, in the order in which they are tried."""

from fastapi import Response
from fastapi.responses import RedirectResponse

from retinue.core.errors import NotFound
from retinue.protocols.console import automation, charts, contents, lists, session_pages, signing_in
from retinue.protocols.console.assets import asset
from retinue.protocols.console.auth import open_router, page_router
from retinue.protocols.console.rendering import url

_assets = open_router()
_assets.get("/console/static/{version}/{name}")(asset)

_rest = page_router()


@_assets.get("/console/")
async def without_slash() -> Response:
    return RedirectResponse(url("console"))


@_rest.get("/{address:path}")
async def no_page() -> Response:
    raise NotFound("The console has no page at this address.")


_PAGES = lists, charts, automation, session_pages, contents

ROUTERS = [_assets, signing_in.router, *(each.router for each in _PAGES), _rest]
