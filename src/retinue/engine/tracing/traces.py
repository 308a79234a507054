"""Whether the engine reports to OpenTelemetry, which is imported only if it does."""

import sys

from retinue.engine.live import LiveSession
from retinue.engine.tracing.no_traces import Traces


def traces_for(session: LiveSession) -> Traces:
    if not _configured():
        return Traces()
    from retinue.engine.tracing.spans import Spans

    return Spans(session)


def current_trace() -> str | None:
    """The traceparent of the caller's span."""
    if not _configured():
        return None
    from retinue.engine.tracing.spans import traceparent

    return traceparent()


def _configured() -> bool:
    """Whoever configured an SDK has imported the API, so we need not."""
    provider = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    unset = ("ProxyTracerProvider", "NoOpTracerProvider")
    return provider is not None and type(provider()).__name__ not in unset
