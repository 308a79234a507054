"""Histories that the libraries themselves produce here, gone on with in every provider's format."""

import asyncio
import json
import re
from base64 import b64encode
from functools import partial

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from retinue import App, Expert, Image, Text, Thinking, ToolCall, ToolResult
from retinue.transcripts import from_anthropic, from_openai, from_pydantic_ai
from tests.support.files import picture
from tests.support.provider import KEY, MODELS, Call, Provider, Status, Think

PHOTO, MAP = picture(), picture(colour="blue")
QUESTION, THOUGHT, ANSWER = "Is it warm here?", "That looks like Oslo.", "No, it is 3 degrees."
SYSTEM = "You are the old assistant."


class Vendor(Provider):
    """It takes only its own signatures, and only the ids of items that it gave out."""

    def __init__(self, name):
        super().__init__()
        self.name, self.issued = name, set()

    def sign(self, thinking):
        return Provider.sign(self.name + thinking)

    def new_id(self, prefix):
        self.issued.add(id := super().new_id(prefix))
        return id

    def answer(self, name, body):
        if unknown := {item["id"] for item in body.get("input", ()) if "id" in item} - self.issued:
            self.refusals.append(f"Items not found: {unknown}")
            return Status(404, self.refusals[-1])
        return super().answer(name, body)


@pytest.fixture
def vendors(monkeypatch):
    """The server of each format."""
    agents.set_tracing_disabled(True)  # It would send traces to OpenAI.
    with Vendor("openai") as one, Vendor("anthropic") as other:
        for vendor in one, other:
            for name, value in vendor.env.items():
                if name.startswith(vendor.name.upper()):
                    monkeypatch.setenv(name, value)
        yield {"chat": one, "responses": one, "anthropic": other}


def data_url(image):
    return f"data:image/png;base64,{b64encode(image).decode()}"


def openai_client(vendor):
    return openai.AsyncOpenAI(base_url=f"{vendor.url}/v1", api_key=KEY)


def anthropic_client(vendor):
    return anthropic.AsyncAnthropic(base_url=vendor.url, api_key=KEY)


async def by_agents_sdk(model, vendor, *, stored):
    @agents.function_tool
    def weather(city: str):
        """The weather in a city."""
        return [agents.ToolOutputText(text="3 °C"), agents.ToolOutputImage(image_url=data_url(MAP))]

    content = [
        {"type": "input_text", "text": QUESTION},
        {"type": "input_image", "image_url": data_url(PHOTO), "detail": "auto"},
    ]
    session = agents.SQLiteSession("customer")
    async with openai_client(vendor) as client:
        agent = agents.Agent(
            "old", instructions=SYSTEM, tools=[weather], model=model("gpt-5.4", client)
        )
        prompt = [{"role": "user", "content": content}]
        result = agents.Runner.run_streamed(agent, prompt, session=session)
        async for _ in result.stream_events():
            pass
    items = await session.get_items() if stored else result.to_input_list()
    session.close()
    return from_openai(items), from_openai(json.dumps(items))


async def by_openai_sdk(vendor):
    image = {"type": "image_url", "image_url": {"url": data_url(PHOTO)}}
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": [{"type": "text", "text": QUESTION}, image]},
    ]
    async with openai_client(vendor) as client:
        for _ in range(2):
            async with client.chat.completions.stream(model="gpt-5.4", messages=messages) as stream:
                messages.append(reply := (await stream.get_final_completion()).choices[0].message)
            for call in reply.tool_calls or ():
                messages.append({"role": "tool", "tool_call_id": call.id, "content": "3 °C"})
    return from_openai(messages), from_openai(json.dumps(messages, default=lambda m: m.to_dict()))


async def by_anthropic_sdk(vendor):
    def image(data):
        source = {"type": "base64", "media_type": "image/png", "data": b64encode(data).decode()}
        return {"type": "image", "source": source}

    messages = [{"role": "user", "content": [{"type": "text", "text": QUESTION}, image(PHOTO)]}]
    async with anthropic_client(vendor) as client:
        for _ in range(2):
            request = {"model": "claude-haiku-4-5", "max_tokens": 99, "system": SYSTEM}
            async with client.messages.stream(messages=messages, **request) as stream:
                reply = await stream.get_final_message()
            messages.append({"role": "assistant", "content": reply.content})
            content = [{"type": "text", "text": "3 °C"}, image(MAP)]
            if results := [
                {"type": "tool_result", "tool_use_id": block.id, "content": content}
                for block in reply.content
                if block.type == "tool_use"
            ]:
                messages.append({"role": "user", "content": results})
    as_json = json.dumps(messages, default=lambda block: block.to_dict())
    return from_anthropic([*messages[:-1], reply]), from_anthropic(as_json)


async def by_pydantic_ai(vendor):
    def weather(city: str):
        """The weather in a city."""
        return ["3 °C", pydantic_ai.BinaryContent(MAP, media_type="image/png")]

    async def read(context, events):
        async for _ in events:
            pass

    if vendor.name == "openai":
        provider = OpenAIProvider(openai_client=(client := openai_client(vendor)))
        model = OpenAIResponsesModel("gpt-5.4", provider=provider)
    else:
        provider = AnthropicProvider(anthropic_client=(client := anthropic_client(vendor)))
        model = AnthropicModel("claude-haiku-4-5", provider=provider)
    async with client:
        agent = pydantic_ai.Agent(model, system_prompt=SYSTEM, tools=[weather])
        prompt = [QUESTION, pydantic_ai.BinaryContent(PHOTO, media_type="image/png")]
        result = await agent.run(prompt, event_stream_handler=read)
    text = result.all_messages_json()
    assert from_pydantic_ai(json.loads(text)) == from_pydantic_ai(text)
    return from_pydantic_ai(result.all_messages()), from_pydantic_ai(text)


SOURCES = {
    "agents": ("responses", partial(by_agents_sdk, agents.OpenAIResponsesModel, stored=False)),
    "agents-session": (
        "responses",
        partial(by_agents_sdk, agents.OpenAIResponsesModel, stored=True),
    ),
    "agents-chat": (
        "chat",
        partial(by_agents_sdk, agents.OpenAIChatCompletionsModel, stored=False),
    ),
    "openai": ("chat", by_openai_sdk),
    "anthropic": ("anthropic", by_anthropic_sdk),
    "pydantic-ai-openai": ("responses", by_pydantic_ai),
    "pydantic-ai-anthropic": ("anthropic", by_pydantic_ai),
}
# Call ids that the format allows, and that another does not.
CALL_IDS = {"chat": "functions.weather:0", "responses": "call_" + "x" * 59, "anthropic": "t" * 70}


async def produce(source, vendors):
    format, library = SOURCES[source]
    calls = [Call("weather", {"city": "Oslo"}, CALL_IDS[format]), Call("weather", {"city": "Rome"})]
    vendors[format].script([Think(THOUGHT), "I will look.", *calls], [Think(), ANSWER])
    from_objects, from_json = await library(vendors[format])
    assert from_objects == from_json
    return format, from_objects


def weather(city: str) -> str:
    """The weather in a city."""
    return "9 °C"


@pytest.mark.parametrize("source", SOURCES)
async def test_a_library_s_history_is_kept_whole(source, vendors):
    _, history = await produce(source, vendors)
    question, reply, oslo, rome, answer = history
    assert [m.role for m in history] == ["user", "assistant", "tool", "tool", "assistant"]
    assert question.parts == (Text(QUESTION), Image(PHOTO, "image/png"))
    assert [type(part) for part in reply.parts] == [Thinking, Text, ToolCall, ToolCall]
    assert (reply.parts[0].text, reply.text, answer.text) == (THOUGHT, "I will look.", ANSWER)
    content = (Text("3 °C"),) if source == "openai" else (Text("3 °C"), Image(MAP, "image/png"))
    for call, result, city in zip(reply.parts[2:], (oslo, rome), ("Oslo", "Rome"), strict=True):
        assert (call.name, call.arguments) == ("weather", {"city": city})
        assert result.parts == (ToolResult(call.id, "weather", content),)


@pytest.mark.parametrize("source", SOURCES)
async def test_every_format_goes_on_with_it(source, vendors, database):
    written_in, history = await produce(source, vendors)
    experts = {f: Expert(f, model=m, tools=[weather]) for f, m in MODELS.items()}
    async with App(database, drive=False) as app:
        await asyncio.gather(
            *(app.create_session(e, session_id=e.id, history=history) for e in experts.values())
        )
    async with App(database) as app:
        for format, expert in experts.items():
            vendor, session = vendors[format], await app.resume_session(expert, format)
            vendor.script(Call("weather", {"city": "Bern"}), "Bern is warmer.")
            assert await (await session.prompt("And Bern?")).result() == "Bern is warmer."
            assert vendor.refusals == []
            request = vendor.requests[-1]
            assert SYSTEM not in json.dumps(request.body)
            assert request.items[0].text == QUESTION
            assert ANSWER in "".join(item.text for item in request.of("text"))
            assert [json.loads(call.text)["city"] for call in request.of("call")] == [
                "Oslo",
                "Rome",
                "Bern",
            ]
            degrees = [re.search(r"\d", item.text)[0] for item in request.of("result")]
            assert degrees == ["3", "3", "9"]
            assert len(request.of("file")) == (1 if source == "openai" else 3)
            signed = [THOUGHT, ""] if format == written_in != "chat" else []
            assert [item.text for item in request.of("thinking")] == signed


@pytest.mark.parametrize("source", ["agents", "anthropic", "pydantic-ai-anthropic"])
async def test_a_history_that_ends_in_calls_goes_on_too(source, vendors, tmp_path):
    _, history = await produce(source, vendors)
    async with App(tmp_path / "db") as app:
        for format, model in MODELS.items():
            session = await app.create_session(Expert("new", model=model), history=history[:2])
            vendors[format].script("Sorry.")
            assert await (await session.prompt("Well?")).result() == "Sorry."
            assert vendors[format].refusals == []
            results = vendors[format].requests[-1].of("result")
            assert ["imported without a result" in item.text for item in results] == [True, True]
