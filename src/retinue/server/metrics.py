"""Request ids, and what Prometheus scrapes. No label names a tenant or an id."""

import time
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retinue.service.commands import new_id


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "retinue_http_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=registry,
        )
        self.latency = Histogram(
            "retinue_http_response_seconds",
            "Time from a request to its response's headers.",
            ["method", "route"],
            registry=registry,
        )
        self.streams = Gauge("retinue_open_streams", "Event streams open.", registry=registry)
        self.sessions = Gauge(
            "retinue_sessions",
            "Sessions in the database that are running, or awaiting an answer.",
            ["status"],
            registry=registry,
        )


class Observed:
    """Middleware that gives each request an id, and counts it."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, request_id = time.perf_counter(), new_id("req", 24)
        scope.setdefault("state", {})["request_id"] = request_id

        async def stamp(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["request-id"] = request_id
                headers["x-content-type-options"] = "nosniff"
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
                route = getattr(scope.get("route"), "path", "unknown")
                self._metrics.requests.labels(method, route, message["status"]).inc()
                self._metrics.latency.labels(method, route).observe(time.perf_counter() - began)
            await send(message)

        return await self._app(scope, receive, stamp)
