"""Routes for whoever runs the server: probes, metrics and the OpenAPI document."""

from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from retinue.server.auth import keyed_router
from retinue.server.context import Caller, server_of

probes = APIRouter(tags=["operations"])
router = keyed_router("", "operations")


@probes.get("/healthz", openapi_extra={"security": []})
async def live() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@probes.get("/readyz", openapi_extra={"security": []})
async def ready(request: Request) -> dict[str, str]:
    """The database takes writes too, and the disk has room."""
    await server_of(request).host.check_writable()
    return {"status": "ok"}


@router.get("/metrics", response_class=Response)
async def metrics(call: Caller) -> Response:
    """In Prometheus's text format."""
    server = call.server
    for phase, count in (await server.host.count_sessions("running", "awaiting")).items():
        server.metrics.sessions.labels(phase).set(count)
    server.metrics.streams.set(server.quotas.streams.total())
    return Response(generate_latest(server.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/openapi.json")
async def openapi(request: Request) -> dict[str, Any]:
    """This document."""
    header = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}
    document: dict[str, Any] = request.app.openapi()
    if "security" not in document:  # FastAPI keeps the document, and cannot see into `auth.py`.
        document["security"] = [{"key": []}, {"bearer": []}]
        document["components"]["securitySchemes"] = {
            "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
            "bearer": {"type": "http", "scheme": "bearer"},
        }
        for operations in document["paths"].values():
            if "post" in operations:
                operations["post"].setdefault("parameters", []).append(header)
    return document
