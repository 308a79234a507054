"""Where the engine reports to OpenTelemetry. This one is for when no SDK is configured."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from retinue.core.content import Content, Outcome, ToolCall
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, TranscriptView
from retinue.engine.live import LiveSession

_UNTRACED: AbstractContextManager[Any] = nullcontext(lambda *outcome: None)


class Traces:
    """One driver's spans. Each context manager gives a function to call with the outcome."""

    def begin_run(self, run: Run) -> str | None:
        """The traceparent of the run's span, which begins now unless it has one."""
        return None

    def end_runs(self, *, leaving: bool = False) -> None:
        """End the spans of the runs that have ended or, if the driver is leaving, of all."""

    def model_call(
        self, run: Run, model: str, instructions: str, transcript: TranscriptView
    ) -> AbstractContextManager[Callable[[Reply | Fault], None]]:
        return _UNTRACED

    def tool_call(
        self, run: Run, call: ToolCall
    ) -> AbstractContextManager[Callable[[Content, Outcome], None]]:
        return _UNTRACED


def traces_for(session: LiveSession) -> Traces:
    if not _configured():
        return Traces()
    from retinue.engine.spans import Spans

    return Spans(session)


def current_trace() -> str | None:
    """The traceparent of the caller's span."""
    if not _configured():
        return None
    from retinue.engine.spans import traceparent

    return traceparent()


def _configured() -> bool:
    """Whoever configured an SDK has imported the API, so we need not."""
    provider = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    unset = ("ProxyTracerProvider", "NoOpTracerProvider")
    return provider is not None and type(provider()).__name__ not in unset
