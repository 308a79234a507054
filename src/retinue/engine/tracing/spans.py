"""Spans by OpenTelemetry's conventions for generative AI."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from retinue.core.content import (
    CallOutcome,
    Content,
    Message,
    Part,
    ProviderToolUse,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    text_of,
)
from retinue.core.state import Run
from retinue.core.status import Status
from retinue.core.step import Fault, Reply, TranscriptView
from retinue.engine.live import LiveSession
from retinue.engine.tracing.no_traces import Traces

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_W3C = TraceContextTextMapPropagator()

# The conventions' names for providers, where a model's prefix is another.
_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "azure-responses": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock-mantle": "aws.bedrock",
    "google": "gcp.gemini",
    "google-interactions": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "moonshotai": "moonshot_ai",
    "xai": "x_ai",
}
_FINISH_REASONS = {"done": "stop", "length": "length", "refusal": "content_filter"}


class Spans(Traces):
    """A run has one span, begun by its first driver. Later drivers nest their work under it."""

    def __init__(self, session: LiveSession) -> None:
        self._session = session
        self._tracer = trace.get_tracer("retinue")
        self._content = os.environ.get(CAPTURE, "").lower() in (
            "true",
            "span_only",
            "span_and_event",
        )
        self._open: dict[tuple[str, str], list[Span]] = {}  # a root's, and then its turn's

    def begin_run(self, run: Run) -> str | None:
        if run.trace is None and (run.turn_id, run.id) not in self._open:
            turn, spans = self._session.state.turns[run.turn_id], []
            if run.parent_id is None:
                team = self._session.binding.expert_id
                named = {"gen_ai.workflow.name": team}
                spans.append(self._start("invoke_workflow", team, run, turn.trace, named))
            parent = traceparent(spans[0]) if spans else turn.runs[run.parent_id or ""].trace
            named = {"gen_ai.agent.name": run.expert_id, "gen_ai.agent.id": run.expert_id}
            spans.insert(0, self._start("invoke_agent", run.expert_id, run, parent, named))
            self._open[run.turn_id, run.id] = spans
        return run.trace or traceparent(self._open[run.turn_id, run.id][0])

    def end_runs(self, *, leaving: bool = False) -> None:
        for turn_id, run_id in reversed(list(self._open)):
            turn = self._session.state.turns.get(turn_id) or self._session.last_ended
            run = turn.runs.get(run_id) if turn else None
            if leaving or run is None or run.status.ended:
                for span in self._open.pop((turn_id, run_id)):
                    if run is not None:
                        span.set_attribute("retinue.status", str(run.status))
                        if run.status is Status.FAILED and run.error:
                            _fail(span, run.error.code)
                    span.end()

    @contextmanager
    def model_call(
        self, run: Run, model: str, instructions: str, transcript: TranscriptView
    ) -> Iterator[Callable[[Reply | Fault], None]]:
        provider, _, name = model.partition(":")
        provider = _PROVIDERS.get(provider, provider)
        attributes = {"gen_ai.provider.name": provider, "gen_ai.request.model": name or model}
        if self._content:
            attributes["gen_ai.system_instructions"] = json.dumps([_part(Text(instructions))])
            attributes["gen_ai.input.messages"] = _messages(transcript.messages)
        parent = self.begin_run(run)
        span = self._start("chat", name or model, run, parent, attributes, SpanKind.CLIENT)
        with _current(span):
            yield lambda outcome: self._answered(span, outcome)

    @contextmanager
    def tool_call(
        self, run: Run, call: ToolCall
    ) -> Iterator[Callable[[Content, CallOutcome], None]]:
        def finished(content: Content, outcome: CallOutcome) -> None:
            if outcome != "ok":
                _fail(span, outcome)
            if self._content:
                span.set_attribute("gen_ai.tool.call.arguments", call.arguments_json)
                span.set_attribute("gen_ai.tool.call.result", text_of(content))

        attributes = {
            "gen_ai.agent.name": run.expert_id,
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.id,
        }
        span = self._start("execute_tool", call.name, run, run.trace, attributes)
        with _current(span):
            yield finished

    def _start(
        self,
        operation: str,
        subject: str,
        run: Run,
        parent: str | None,
        attributes: dict[str, str],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        context = _W3C.extract({"traceparent": parent} if parent else {}, Context())
        place = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": self._session.id,
            "retinue.turn.id": run.turn_id,
            "retinue.thread.id": run.thread_id,
            "retinue.run.id": run.id,
        }
        return self._tracer.start_span(f"{operation} {subject}", context, kind, place | attributes)

    def _answered(self, span: Span, outcome: Reply | Fault) -> None:
        usage = outcome.usage
        span.set_attributes(
            {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
                "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
                # Its earlier name, which backends still read
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
            }
        )
        if isinstance(outcome, Fault):
            return _fail(span, outcome.code)
        span.set_attribute(
            "gen_ai.response.model", outcome.model.partition(":")[2] or outcome.model
        )
        span.set_attribute("gen_ai.response.finish_reasons", [_finish_reason(outcome)])
        if self._content:
            reply = Message("assistant", outcome.parts)
            span.set_attribute("gen_ai.output.messages", _messages([reply]))
        return None


def traceparent(span: Span | None = None) -> str | None:
    """Of a span or, by default, of the current one."""
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, trace.set_span_in_context(span) if span else None)
    return carrier.get("traceparent")


def _current(span: Span) -> Any:
    """Exceptions are not recorded, since their messages may hold content."""
    return trace.use_span(span, True, record_exception=False, set_status_on_exception=False)


def _fail(span: Span, code: str) -> None:
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR)


def _finish_reason(reply: Reply) -> str:
    if reply.stop == "done" and any(isinstance(part, ToolCall) for part in reply.parts):
        return "tool_call"
    return _FINISH_REASONS[reply.stop]


def _messages(messages: Sequence[Message]) -> str:
    """The conventions have no role for a summary, which a model gets as a user's message."""
    roles = ("user" if m.role == "summary" else m.role for m in messages)
    return json.dumps(
        [
            {"role": role, "parts": list(map(_part, m.parts))}
            for role, m in zip(roles, messages, strict=True)
        ]
    )


def _part(part: Part) -> dict[str, Any]:
    match part:
        case Text():
            return {"type": "text", "content": part.text}
        case Thinking():
            return {"type": "reasoning", "content": part.text}
        case ToolCall():
            call = {"id": part.id, "name": part.name, "arguments": part.arguments}
            return {"type": "tool_call", **call}
        case ToolResult():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
        case ProviderToolUse():
            kind = "server_tool_call" if part.step == "call" else "server_tool_call_response"
            body = {"type": part.name, "text": part.text}
            return {"type": kind, "id": part.call_id, "name": part.name, kind: body}
    kind = part.media_type.partition("/")[0]
    modality = kind if kind in ("image", "audio", "video") else "document"
    return {"type": "blob", "modality": modality, "mime_type": part.media_type}
