"""What every request under `/console` passes: the cookie, the browser's rules, and error pages."""

from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from retinue.core.errors import RetinueError
from retinue.protocols.console.mounting import MOUNTING, Mounting
from retinue.protocols.console.rendering import page
from retinue.server.auth import Handler, admit, check_address
from retinue.server.context import Identity, server_of
from retinue.server.errors import ApiError, translate

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types console"
)
_HEADERS = {
    "content-security-policy": POLICY,
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Unchanged(Exception):
    """The browser has this version of the page already."""


def open_router() -> APIRouter:
    return APIRouter(include_in_schema=False, route_class=_OpenRoute)


def page_router(prefix: str = "") -> APIRouter:
    """Its routes need the cookie, and must change nothing: any site can link to them."""
    return APIRouter(prefix=f"/console{prefix}", include_in_schema=False, route_class=_PageRoute)


def cookie_name(request: Request) -> str:
    """Browsers share a host's cookies between its ports, where other servers may listen."""
    _, _, port = request.headers.get("host", "").rpartition(":")
    return f"retinue_{port}" if port.isascii() and port.isdigit() else "retinue"


class _OpenRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def with_headers(request: Request) -> Response:
            root = quote(request.scope.get("root_path", "").rstrip("/"))
            MOUNTING.set(Mounting(root, signs_in=server_of(request).authorize is None))
            response = await self.answer(request, handle)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return with_headers

    async def answer(self, request: Request, handle: Handler) -> Response:
        return await handle(request)


class _PageRoute(_OpenRoute):
    async def answer(self, request: Request, handle: Handler) -> Response:
        try:
            request.state.call = await admit(request, _by_cookie)
            check_address(request)
            return await handle(request)
        except Unchanged:
            return Response(status_code=304)
        except (HTTPException, RetinueError, RequestValidationError) as raised:
            return await _refusal(request, translate(raised))


async def _by_cookie(request: Request) -> Identity:
    server, cookie = server_of(request), request.cookies.get(cookie_name(request), "")
    return Identity(await server.authenticate(await server.sign_ins.key_of(cookie)))


async def _refusal(request: Request, error: ApiError) -> Response:
    if error.status_code == 401 and MOUNTING.get().signs_in:
        wanted = f"{request.scope['raw_path'].decode('latin-1')}?{request.url.query}".rstrip("?")
        return RedirectResponse(f"/console/sign-in?{urlencode({'next': wanted})}", 303)
    response = await page("error.html", status=error.status_code, message=error.detail)
    response.status_code = error.status_code
    response.headers.update(error.headers or {})
    return response
