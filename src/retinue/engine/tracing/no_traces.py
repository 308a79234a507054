"""What the engine reports to OpenTelemetry, as it is when no SDK is configured."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from retinue.core.content import CallOutcome, Content, ToolCall
from retinue.core.state import Run
from retinue.core.step import Fault, Reply, TranscriptView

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
    ) -> AbstractContextManager[Callable[[Content, CallOutcome], None]]:
        return _UNTRACED
