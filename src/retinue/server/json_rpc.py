"""Routes that speak JSON-RPC, whose clients expect its errors in place of our envelope."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from retinue.core.content import storable
from retinue.server.auth import Handler, keyed_router
from retinue.server.errors import ApiError

PARSE_ERROR, INVALID_REQUEST = -32700, -32600


def json_rpc_router(prefix: str, *, status: int) -> APIRouter:
    """A body that cannot be read is refused with that HTTP status. OpenAPI lists none of this."""
    router = keyed_router(prefix, "retinue")

    class Route(router.route_class):  # type: ignore[name-defined,misc]
        def get_route_handler(self) -> Handler:
            handle: Handler = super().get_route_handler()

            async def answered(request: Request) -> Response:
                try:
                    return await handle(request)
                except ApiError as error:
                    if error.status_code != 400:
                        raise
                    code = INVALID_REQUEST if error.details else PARSE_ERROR
                    return rpc_error(status, code, error.detail)

            return answered

    router.route_class, router.include_in_schema = Route, False
    return router


def rpc_error(status: int, code: int, message: str) -> Response:
    error = {"code": code, "message": storable(message)}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status)
