from retinue.core.content import ToolCall
from retinue.runtimes.model import ModelRuntime
from tests.support.conversation import Conversation


async def test_a_real_model_calls_a_tool_and_uses_its_result(real_model, monkeypatch):
    for name, value in real_model.env.items():
        monkeypatch.setenv(name, value)
    runtime = ModelRuntime(real_model.model, real_model.settings)
    chat = Conversation("What is the weather in Paris?")

    first = await chat.step(runtime)
    [call] = [part for part in first.parts if isinstance(part, ToolCall)]
    assert (call.name, call.arguments) == ("get_weather", {"city": "Paris"})
    assert first.usage.input_tokens > 50
    assert first.usage.cost is None

    chat.answer("It is 17 degrees in Paris.")
    chat.restart()
    await chat.step(runtime)
    await runtime.aclose()
    assert "17" in chat.messages[-1].text
