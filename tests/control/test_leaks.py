"""What a hook removes, or retention deletes, is nowhere: stores, traces, logs or streams."""

import asyncio
import logging
from contextlib import aclosing
from datetime import timedelta

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from retinue import (
    App,
    Document,
    Expert,
    ExternalTool,
    Hook,
    Reject,
    Rejected,
    Retry,
    Sandbox,
    Scope,
    workspace_tools,
)
from retinue.app.edge import wiring_of
from retinue.engine.tracing.spans import CAPTURE
from retinue.testing import ManualClock, ScriptedModel, call
from tests.app.support import ask
from tests.control.support import every_byte, holds
from tests.support.provider import Call, Think

# Short enough to arrive in one fragment, and to lie within one page.
GONE, KEPT = "zqGONEqz", "zqKEPTqz"


class Redact(Hook):
    def on_input(self, context, content):
        if "reject" in content.text:
            return Reject("No.")
        if "raise" in content.text:
            raise ValueError(content.text)
        return content.text.replace(GONE, KEPT)

    def after_model(self, context, reply):
        for word, verdict in ("retry", Retry("Again.")), ("reject", Reject("No.")):
            if word in reply.text:
                return verdict
        if "raise" in reply.text:
            raise ValueError(reply.text)
        return reply.replace(text=reply.text.replace(GONE, KEPT))

    def after_tool(self, context, call, result):
        if call.name == "private":
            return Reject("No.")
        return result.replace(content=result.text.replace(GONE, KEPT))


def returns() -> str:
    return f"{GONE} " * 20_000  # Long enough to be a blob.


def raises() -> str:
    raise KeyError(GONE)


def private() -> str:
    return GONE


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.setenv(CAPTURE, "true")
    return lambda: "".join(span.to_json() for span in exporter.get_finished_spans())


async def test_what_a_hook_removes_is_nowhere(database, provider, provider_model, spans, caplog):
    caplog.set_level(logging.DEBUG, "retinue")
    calls = [Call(name) for name in ("returns", "raises", "private", "outside")]
    provider.script(
        [Think(f"Say {GONE}"), f"Looking {GONE}", *calls],
        [f"retry {GONE}", Call("private", {"why": GONE})],
        f"Done {GONE}",
        f"reject {GONE}",
        f"raise {GONE}",
    )
    tools = [returns, raises, private, ExternalTool("outside", "Ask.", {"type": "object"})]
    expert, streamed = Expert("desk", model=provider_model, tools=tools, hooks=[Redact()]), []

    async def watch(turn):
        async with aclosing(turn.subscribe_output(Scope.all())) as items:
            streamed.extend([item async for item in items])

    async with App(database) as app, App(database) as other:
        session = await app.create_session(expert)
        for word in "reject", "raise":
            with pytest.raises(Rejected) as raised:
                await session.prompt(f"{word} {GONE}")
            streamed.append(raised.value)
        turn = await session.prompt(f"Hi {GONE}", request_id="r")
        elsewhere = await (await other.get_session(session.id)).get_turn(turn.id)
        watchers = asyncio.gather(watch(turn), watch(elsewhere))
        await turn.settled()
        await turn.steer(f"Also {GONE}", delivery="next_boundary")
        await session.prompt(f"And {GONE}", on_busy="steer")
        [ticket] = await session.list_tickets()
        await session.submit_result(ticket.id, f"Found {GONE}")
        assert await turn.result() == f"Done {KEPT}"
        await watchers
        for _ in range(2):
            await watch(failing := await session.prompt("Next"))
            assert await failing.get_status() == "failed"
        read = [await session.list_events(), await turn.list_requests()]
        stored = every_byte(app, database)
    places = {"spans": spans(), "streams": repr(streamed), "API": repr(read)}
    places["requests"] = repr([request.body for request in provider.requests])
    assert [name for name, text in places.items() if GONE in text or KEPT not in text] == []
    assert (holds(stored, GONE), holds(stored, KEPT)) == (False, True)
    assert (GONE in caplog.text, "The hook Redact failed" in caplog.text) == (False, True)


@pytest.mark.needs("bwrap")
async def test_what_has_expired_is_nowhere(database):
    def reply(request):
        if request.results:
            return f"Saved {request.prompt}"
        return call("write", file_path=f"outputs/{request.prompt}", content=request.prompt)

    async def converse(app, marker, **options):
        session = await app.open_session(
            expert, f"key-{marker}", metadata={marker: marker}, environment=Sandbox(), **options
        )
        await session.update(title=marker)
        large = Document(f"{marker} ".encode() * 20_000, "text/plain")
        turn = await session.prompt([marker, large], request_id=marker, context={"who": marker})
        await turn.result()
        await ask(session, marker)
        assert len(await session.list_outputs()) == 1

    clock, tools = ManualClock(), workspace_tools("write")
    expert = Expert(
        "desk", model=ScriptedModel(reply), tools=tools, instructions=lambda c: str(c.metadata)
    )
    async with App(database, clock=clock) as app, App(database, drive=False):
        await asyncio.gather(converse(app, GONE, retention=timedelta(days=30)), converse(app, KEPT))
        assert holds(every_byte(app, database), GONE)
        clock.advance(31 * 86_400)
        await wiring_of(app).engine.retention.sweep()
        stored = every_byte(app, database)
        names = repr(list(wiring_of(app).store.folder.rglob("*")))
    assert (holds(stored, GONE), holds(stored, KEPT), GONE in names) == (False, True, False)
