"""Tools and the schema of an answer, as providers are given them."""

import httpx2
import pytest
from jsonschema import Draft202012Validator
from pydantic_ai.models import infer_model, infer_provider_class

from retinue.core.step import ToolSpec
from retinue.runtimes.model import ModelRuntime
from tests.support.conversation import WEATHER, Conversation
from tests.support.provider import MODELS, Call, Status

TEXT = {"type": "string"}


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


async def offered(provider, runtime, schema):
    provider.script("Hi")
    await Conversation("Go", tools=[ToolSpec("f", "Do.", schema)]).step(runtime)
    assert provider.refusals == []
    [tool] = provider.requests[-1].body["tools"]
    tool = tool.get("function", tool)
    return tool.get("parameters") or tool["input_schema"], bool(tool.get("strict"))


async def test_a_free_form_object_stays_open(provider, runtime):
    free, some = {"type": "object"}, {"any": 1}
    for schema, arguments in [
        (free, some),
        (having(a=free), {"a": some}),
        (having(a=having()), {"a": some}),
        (having(a={"type": ["object", "null"]}), {"a": some}),
        (having(a={"type": "array", "items": free}), {"a": [some]}),
        (having(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": free}}, {"a": some}),
        (having(a=having(b=TEXT) | {"patternProperties": {"^a": {}}}), {"a": some | {"b": ""}}),
        (having(a={}), {"a": some}),
    ]:
        sent, strict = await offered(provider, runtime, schema)
        assert (Draft202012Validator(sent).is_valid(arguments), strict) == (True, False), sent


@pytest.mark.parametrize("provider_model", [MODELS["chat"], MODELS["responses"]])
async def test_a_plain_schema_is_strict(provider, runtime):
    assert (await offered(provider, runtime, WEATHER.parameters))[1]


async def test_a_choice_at_the_root_becomes_one_object(provider, runtime):
    by_id, by_name = (
        having(kind={"const": "id"}, id=TEXT),
        having(kind={"const": "name"}, name=TEXT),
    )
    both = [{"kind": "id", "id": "1"}, {"kind": "name", "name": "a"}]
    references = [{"$ref": "#/$defs/I"}, {"$ref": "#/$defs/N"}, {"$ref": "#/$defs/I"}]
    either = [{"required": ["id"]}, {"required": ["name"]}]
    for schema in [
        {"oneOf": [by_id, by_name]},
        {"anyOf": references, "$defs": {"I": by_id, "N": by_name}},
        {"allOf": [having(kind=TEXT), {"oneOf": [by_id, by_name]}]},
        having(kind=TEXT, id=TEXT, name=TEXT) | {"required": ["kind"], "oneOf": either},
    ]:
        sent, _ = await offered(provider, runtime, schema)
        assert (sorted(sent["properties"]), sent["required"]) == (["id", "kind", "name"], ["kind"])
        assert all(map(Draft202012Validator(sent).is_valid, both))
        assert "must also fit" in sent["description"]


async def test_every_one_of_many_tools_can_be_called(provider, runtime):
    names = [f"tool_{n}" for n in range(199)] + ["call_tool"]
    chat = Conversation("Go", tools=[ToolSpec(name, "Do.", having(a=TEXT)) for name in names])

    def last_but_one(request):
        if "tool_198" in request.tools:
            return Call("tool_198", {"a": "é"})
        assert "tool_198" in str(request.body["tools"][-1])
        return Call(request.tools[-1], {"name": "tool_198", "arguments": {"a": "é"}})

    provider.script(last_but_one)
    [call] = (await chat.step(runtime)).parts
    assert (call.name, call.arguments) == ("tool_198", {"a": "é"})
    assert len(provider.requests[0].tools) == (200 if runtime.name == MODELS["anthropic"] else 128)


def enforced(request):
    body = request.body
    return any(
        "json_schema" in str(body.get(key)) for key in ("response_format", "text", "output_config")
    )


async def test_a_schema_is_enforced_where_that_changes_no_meaning(provider, runtime):
    provider.script(lambda request: "{}")
    for schema, tools, expected in [
        (having(a=TEXT), (), True),
        (having(a=TEXT), (WEATHER,), False),
        (having(a={"type": "object", "additionalProperties": TEXT}), (), False),
        ({"type": "array", "items": TEXT}, (), False),
    ]:
        await Conversation("Go", tools=tools, schema=schema).step(runtime)
        request = provider.requests[-1]
        assert (enforced(request), request.instructions) == (expected, "Be brief."), schema


async def test_a_vendor_enforces_a_schema_beside_tools(provider, provider_model):
    class Loopback(httpx2.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            request.url = httpx2.URL(provider.url + request.url.path)
            return await super().handle_async_request(request)

    url = "https://api.openai.com/v1" if "openai" in provider_model else "https://api.anthropic.com"
    provider.script("{}")
    async with httpx2.AsyncClient(transport=Loopback(), trust_env=False) as http:
        model = infer_model(
            provider_model, lambda name: infer_provider_class(name)(base_url=url, http_client=http)
        )
        await Conversation("Go", schema=having(a=TEXT)).step(ModelRuntime(model))
    assert (enforced(provider.requests[0]), provider.requests[0].tools) == (True, ["get_weather"])


async def test_a_server_that_refuses_the_schema_is_asked_without_it(provider, runtime):
    provider.script(lambda request: Status(400, "Not now.") if enforced(request) else "{}")
    chat = Conversation("Go", tools=(), schema=having(a=TEXT))
    replies = [await runtime.step(chat, chat) for _ in range(2)]
    assert [(reply.parts[0].text, reply.usage.requests) for reply in replies] == [
        ("{}", 2),
        ("{}", 1),
    ]
