import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from retinue import App, Expert, Flow, Team, flow, tool
from retinue.testing import ScriptedModel, call
from tests.support.provider import Call


@pytest.fixture
def exporter(monkeypatch):
    """An SDK for this test alone: the global one can be set only once."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


async def look(word: str) -> str:
    with trace.get_tracer("test").start_as_current_span("query"):
        return "a secret result"


def three_levels(last_tool):
    def delegator(id, *to):
        spawns = [call("spawn_expert", expertId=each, task="a secret task") for each in to]
        return Expert(id, model=ScriptedModel(spawns, "Early.", "Done."))

    model = ScriptedModel(call("look", word="a secret word"), "a secret answer")
    members = [delegator("middle", "leaf", "leaf"), Expert("leaf", model=model, tools=[last_tool])]
    return Team("team", delegator("lead", "middle", "leaf"), members, spawn={"middle": ["leaf"]})


def below(span, spans):
    return [each for each in spans if each.parent and each.parent.span_id == span.context.span_id]


def assert_same_shape(node, span, spans):
    assert span.name == f"invoke_agent {node.expert_id}"
    children = below(span, spans)
    runs = {s.attributes["retinue.run.id"]: s for s in children if s.name.startswith("invoke")}
    assert set(runs) == {child.id for child in node.children}
    chats = [s.attributes for s in children if s.name == "chat scripted"]
    assert sum(chat["gen_ai.usage.input_tokens"] for chat in chats) == node.usage.input_tokens
    tools = [s for s in children if s.name == "execute_tool look"]
    assert [[s.name for s in below(t, spans)] for t in tools] == [["query"]] * (not node.children)
    for child in node.children:
        assert_same_shape(child, runs[child.id], spans)


def assert_trace_is_the_tree(tree, spans):
    [request] = [span for span in spans if span.parent is None]
    [turn] = below(request, spans)
    [root] = below(turn, spans)
    assert (request.name, turn.name) == ("request", "invoke_workflow team")
    assert len(tree.children[0].children) == 2
    assert_same_shape(tree, root, spans)


async def prompt_in_a_span(session):
    with trace.get_tracer("test").start_as_current_span("request"):
        return await session.prompt("a secret prompt")


async def test_a_trace_has_the_shape_of_the_run_tree_and_no_content(database, exporter):
    async with App(database) as app:
        turn = await prompt_in_a_span(await app.create_session(three_levels(look)))
        await turn.result()
        tree = await turn.get_run_tree()
    spans = exporter.get_finished_spans()
    assert_trace_is_the_tree(tree, spans)
    assert {s.attributes["retinue.status"] for s in spans if "invoke" in s.name} == {"succeeded"}
    assert not any("secret" in span.to_json() for span in spans)


async def test_another_process_carries_the_same_trace_on(database, exporter):
    team = three_levels(tool(approval=True)(look))
    async with App(database) as app:
        session = await app.create_session(team)
        turn = await prompt_in_a_span(session)
        assert await turn.settled() == "awaiting"
    async with App(database) as app:
        session = await app.resume_session(team, session.id)
        for ticket in await session.list_tickets():
            await session.approve(ticket.id)
        turn = await session.get_turn(turn.id)
        await turn.result()
        tree = await turn.get_run_tree()
    assert_trace_is_the_tree(tree, exporter.get_finished_spans())


@pytest.mark.sqlite
async def test_content_is_there_when_asked_for_and_failures_are_marked(
    database, exporter, monkeypatch
):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    expert = Expert("a", model=ScriptedModel(call("look", word="owl")), tools=[look])
    async with App(database) as app:
        assert (
            await (await (await app.create_session(expert)).prompt("Find.")).settled() == "failed"
        )
    spans = {span.name: span for span in exporter.get_finished_spans()}
    assert spans["execute_tool look"].attributes["gen_ai.tool.call.result"] == "a secret result"
    assert "Find." in spans["chat scripted"].attributes["gen_ai.input.messages"]
    for name in ("chat scripted", "invoke_agent a", "invoke_workflow a"):
        assert spans[name].status.status_code is trace.StatusCode.ERROR


@pytest.mark.sqlite
async def test_without_an_sdk_nothing_of_a_trace_is_stored(database):
    async with App(database) as app:
        session = await app.create_session(Expert("a", model=ScriptedModel("ok")))
        await (await session.prompt("Go.")).result()
        assert not any(getattr(event, "trace", None) for event in await session.list_events())


@pytest.mark.sqlite
async def test_values_are_those_of_the_conventions(database, exporter, provider):
    provider.script(Call("look", {"word": "owl"}), "Found.")
    async with App(database) as app:
        await app.run(Expert("a", model="openai-chat:gpt-5.4", tools=[look]), "Find.")
    chats = [s.attributes for s in exporter.get_finished_spans() if s.name == "chat gpt-5.4"]
    assert [chat["gen_ai.response.finish_reasons"] for chat in chats] == [("tool_call",), ("stop",)]
    assert chats[0]["gen_ai.provider.name"] == "openai"
    for name in "cache_write", "cache_creation":
        assert chats[0][f"gen_ai.usage.{name}.input_tokens"] == 0


async def test_a_flows_steps_and_runs_are_under_its_span(exporter, tmp_path):
    member = Expert("member", model=ScriptedModel("Done"))

    @flow(experts=[member])
    async def plan(flow: Flow):
        await flow.run("ask", member, await flow.step("look", look, "word"))

    async with App(tmp_path / "db") as app:
        await app.run(plan, "Go")
    spans = {span.name: span for span in exporter.get_finished_spans()}
    root = spans["invoke_agent plan"].context
    assert spans["execute_tool look"].parent.span_id == root.span_id
    assert spans["invoke_agent member"].context.trace_id == root.trace_id
