"""What every request passes before its route: a key, its quota, the limits and idempotency."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from retinue.core.acceptance import accept_name, is_name
from retinue.core.errors import InvalidInput, NotFound
from retinue.server import permissions, session_tokens
from retinue.server.bodies import BoundedRequest
from retinue.server.context import Call, Identity, Server, server_of
from retinue.server.errors import ErrorEnvelope, unsupported
from retinue.server.sign_ins import TOKEN_PREFIX, cookie_of
from retinue.server.uploads import spooled
from retinue.server.worker_access import identify_worker, is_for_workers
from retinue.service.receipts import KeyUse

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Identify = Callable[[Request], Awaitable[Identity]]


def keyed_router(prefix: str, tag: str, *, uploads: bool = False) -> APIRouter:
    """With `uploads`, a multipart body has the upload limit, and comes as `Uploaded`."""
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_UploadRoute if uploads else _KeyedRoute,
        responses={"4XX": {"model": ErrorEnvelope}, "5XX": {"model": ErrorEnvelope}},
    )


async def admit(request: Request, by_secret: Identify | None = None) -> Call:
    """Who is calling, if they may use the route. By default their secret is in a header."""
    server = server_of(request)
    identify = partial(server.authorize or by_secret or _by_header, request)
    key, confinement = await identify()
    await server.quotas.count_request(key)
    if "anthropic-workspace-id" in request.headers:
        raise unsupported("workspaces (anthropic-workspace-id)", "The key chooses the tenant.")
    call = Call(server, key, confinement, identify)
    if confinement:
        permissions.check_route(request, confinement)
        if session_id := request.path_params.get("session_id"):  # Whatever the route does with it.
            await call.tenancy.record(unquote(session_id))
    return call


async def _by_header(request: Request) -> Identity:
    """A cookie never counts here: a browser would send it for any site that asked."""
    server, headers = server_of(request), request.headers
    scheme, _, token = headers.get("authorization", "").partition(" ")
    bearer = token.strip() if scheme.lower() == "bearer" else None
    secret = headers.get("x-api-key") or bearer
    if secret and secret.startswith(session_tokens.PREFIX):
        return Identity(*await server.session_tokens.find(secret))
    if secret and secret.startswith(TOKEN_PREFIX):
        secret = await server.sign_ins.key_of(cookie_of(secret))
    if secret and is_for_workers(secret):
        return Identity(await identify_worker(request, secret))
    return Identity(await server.authenticate(secret))


async def admit_key(server: Server, secret: str | None) -> Call:
    key = await server.authenticate(secret)
    await server.quotas.count_request(key)
    return Call(server, key)


def keeping_slashes(app: ASGIApp) -> ASGIApp:
    """An id may hold a slash, so it stays escaped for the router. `check_address` unescapes it."""

    async def escaped(scope: Scope, receive: Receive, send: Send) -> None:
        if b"%" in scope["raw_path"]:
            segments = map(unquote, scope["raw_path"].split(b"/"))
            scope["path"] = "/".join(s.replace("%", "%25").replace("/", "%2F") for s in segments)
        await app(scope, receive, send)

    return escaped


def check_address(request: Request) -> None:
    """Afterwards, what the path and the query hold is safe to hand to either database."""
    for name, value in request.path_params.items():
        request.path_params[name] = unescaped = unquote(value)
        if not is_name(unescaped):
            raise NotFound(f"Nothing has that {name}.")
    for name, value in request.query_params.multi_items():
        if "\0" in value:
            raise InvalidInput(f"{name:.80}: a query parameter cannot hold NUL.")


class _KeyedRoute(APIRoute):
    uploads = False

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        declared = {"beta", *(field.alias for field in get_flat_params(self.dependant))}

        async def admitted(unbounded: Request) -> Response:
            call = unbounded.state.call = await admit(unbounded)
            _drop_brackets(unbounded)
            request = BoundedRequest(unbounded, call.server.settings, may_upload=self.uploads)
            check_address(request)
            if unknown := [name for name in request.query_params if name not in declared]:
                raise unsupported(f"the query parameter {unknown[0]!r:.80} on this route")
            if request.is_upload:
                async with spooled(request, call.server.host) as upload:
                    return await once(call, request, upload.fingerprint)
            if body := await request.body():
                parsed = await request.json()
                if call.confinement:
                    permissions.check_fields(request, parsed)
            return await once(call, request, body)

        async def once(call: Call, request: Request, body: bytes) -> Response:
            name = request.headers.get("idempotency-key")
            if request.method != "POST" or name is None:
                return await handle(request)
            whole = sha256(repr((request.scope["path"], request.scope["query_string"])).encode())
            whole.update(body)
            name = accept_name(name, "Idempotency-Key")
            session_id = request.path_params.get("session_id")
            call.key_use = KeyUse(call.tenant, name, whole.digest(), session_id)
            return await call.server.idempotency.once(call.key_use, lambda: handle(request))

        return admitted


class _UploadRoute(_KeyedRoute):
    uploads = True


def _drop_brackets(request: Request) -> None:
    """The SDK sends a list as `name[]=a&name[]=b`."""
    query: bytes = request.scope["query_string"]
    request.scope["query_string"] = query.replace(b"%5B%5D=", b"=").replace(b"[]=", b"=")
