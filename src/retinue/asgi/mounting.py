"""The server's application over an app that someone else opens, with their users for keys."""

from collections.abc import Awaitable, Callable
from inspect import isawaitable, iscoroutinefunction
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from retinue.app.app import App
from retinue.app.edge import host_of, wiring_of
from retinue.asgi.access import Access, confinement_of
from retinue.catalog.keys import Key
from retinue.core.budget import Budget, accept_budget
from retinue.core.errors import AppClosed, InvalidInput
from retinue.definitions.environments import Environment
from retinue.protocols.a2a.push import post_notifications
from retinue.protocols.console import signing_in
from retinue.protocols.managed import background
from retinue.protocols.routes import ROUTERS
from retinue.server.context import Identity, Server
from retinue.server.declared import Declared
from retinue.server.errors import ApiError, envelope
from retinue.server.factory import create_api
from retinue.server.loader import Loader
from retinue.server.origins import refuse_forgery
from retinue.server.settings import Settings
from retinue.service.commands import new_id
from retinue.service.host import DEFAULT_TENANT
from retinue.service.wiring import Wiring

Authorize = Callable[[Request], Awaitable[Access | None] | Access | None]

_OUTER = "retinue.outer_scope"


def router(
    app: App,
    *,
    authorize: Authorize,
    budget: Budget | None = None,
    environment: Environment | None = None,
) -> ASGIApp:
    """All that `retinue serve` serves, as an ASGI app to mount: `api.mount("/retinue", ...)`.

    Args:
        app: Its `experts` are the agents. It may be opened later, such as in your lifespan.
        authorize: Says who sent a request, from its headers, its cookies or what your middleware
            has put on it. None is a 401, and it may raise `HTTPException`. It is asked for every
            request, and again while a stream is open. A plain function runs on a thread.
        budget: That of each session that is begun through these routes.
        environment: Likewise.
    """
    if not isinstance(app, App):
        raise InvalidInput(f"router takes a retinue.App, not {type(app).__name__}.")
    if not callable(authorize):
        raise InvalidInput(f"authorize must be a function of a request, not {authorize!r:.80}.")
    return _Mounted(app, authorize, {"budget": accept_budget(budget), "environment": environment})


class _Mounted:
    def __init__(self, app: App, authorize: Authorize, session_options: dict[str, Any]) -> None:
        self._app = app
        self._authorize = authorize
        self._session_options = session_options
        self._serving: tuple[Wiring, ASGIApp] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await WebSocketClose()(scope, receive, send)
        try:
            api = self._current()
        except AppClosed:
            closed = ApiError(503, "The App is not open. Open it in your app's lifespan.")
            return await envelope(closed, new_id("req", 24))(scope, receive, send)
        return await api({**scope, _OUTER: scope}, receive, send)

    def _current(self) -> ASGIApp:
        """Made anew each time that the app has been opened, as it is by each of a user's tests."""
        wiring = wiring_of(self._app)
        if self._serving is None or self._serving[0] is not wiring:
            host, model = host_of(self._app), wiring.options.model
            settings = Settings.load(model=model if isinstance(model, str) else None)
            declared = Declared(wiring.options.experts, self._session_options)
            host.drive_stored(Loader(settings))
            host.post_webhooks()
            post_notifications(host)
            server = Server(host, settings, declared, self._identify)
            background.start(server)
            routers = [each for each in ROUTERS if each is not signing_in.router]
            self._serving = wiring, create_api(server, routers)
        return self._serving[1]

    async def _identify(self, inner: Request) -> Identity:
        """`authorize` gets the request as the app's own routes would, but without its body."""
        request = Request(inner.scope[_OUTER])
        refuse_forgery(request)
        if (access := await self._ask(request)) is None:
            raise ApiError(401, "You are not signed in.")
        return Identity(Key(access.user, DEFAULT_TENANT), confinement_of(access))

    async def _ask(self, request: Request) -> Access | None:
        try:
            if iscoroutinefunction(self._authorize):
                given: object = self._authorize(request)
            else:
                given = await run_in_threadpool(self._authorize, request)
            access = await given if isawaitable(given) else given
        except InvalidInput as error:  # It is the app's mistake, and not the caller's.
            raise ValueError(f"authorize failed: {error}") from error
        if not isinstance(access, Access | None):
            raise TypeError(f"authorize must return an Access or None, not {access!r:.80}.")
        return access
