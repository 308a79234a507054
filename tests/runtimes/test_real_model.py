from contextlib import aclosing

import pytest
from pydantic import BaseModel

from retinue import App, Expert, Flow, Image, flow
from retinue.core import facts as f
from retinue.core.content import ToolCall
from retinue.runtimes.model import ModelRuntime
from tests.cli.support import retinue
from tests.support import real_model as llama
from tests.support.conversation import Conversation
from tests.support.files import picture

WINDOW = 512
PADDING = "Here are my notes from the journey. " + "The weather was pleasant throughout. " * 36
"""The window holds this once, and not twice."""


async def test_a_real_model_calls_a_tool_and_uses_its_result(real_model, monkeypatch, taken):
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
    assert taken == {"sent": 2, "read": 2}  # on the direct path


def test_a_live_check_says_what_a_real_model_can_do(real_model, monkeypatch, tmp_path):
    for name, value in real_model.env.items():
        monkeypatch.setenv(name, value)
    (team := tmp_path / "team.yaml").write_text(
        "experts: {a: {model_settings: {parallel_tool_calls: false}}}"
    )
    result = retinue("check", team, "--live", "--model", real_model.model)
    for line in "✓ M streams", "✓ M reports usage", "✓ M calls tools", "- M does not take images":
        assert line.replace("M", real_model.model) in result.stdout
    assert result.exit_code == 0


@pytest.mark.timeout(600)  # It may have to download the model.
@pytest.mark.xdist_group("real_model")
async def test_one_session_outlives_an_overflow_an_image_and_a_restart(tmp_path, monkeypatch):
    """Retinue is not told the window, or that the model is blind. It learns from the server."""

    async def ask(*content):
        return await (await session.prompt(content)).result()

    async def events(kind):
        return [event for event in await session.list_events() if isinstance(event, kind)]

    async def faults():
        return {event.error.code for event in await events(f.ModelFailed)}

    async with App(tmp_path / "app.db") as app:
        with llama.serve(tmp_path / "first.log", context=WINDOW) as model:
            for name, value in model.env.items():
                monkeypatch.setenv(name, value)
            expert = Expert(
                "guide",
                instructions="Answer in a few words.",
                model=model.model,
                model_settings={"max_tokens": 24},
            )
            session = await app.create_session(expert)

            assert "Madrid" in await ask(Image(picture(), "image/png"), "What is Spain's capital?")
            assert await events(f.ContentWithheld)
            assert "Paris" in await ask(PADDING, "What is the capital of France?")
            assert await faults() == {"model_rejected"}

            assert "Rome" in await ask(PADDING, "What is the capital of Italy?")
            assert await faults() == {"model_rejected", "context_overflow"}
            assert await events(f.Summarised)

        turn = await session.prompt("What is the capital of Japan?")
        async with aclosing(session.subscribe_events()) as stream:
            async for event in stream:
                if isinstance(event, f.ModelFailed) and event.error.code == "model_unavailable":
                    break
        with llama.serve(tmp_path / "second.log", context=WINDOW, port=model.port):
            assert "Tokyo" in await turn.result()


async def test_a_flow_gets_a_real_models_answer_as_its_type(real_model, monkeypatch, tmp_path):
    for name, value in real_model.env.items():
        monkeypatch.setenv(name, value)

    class City(BaseModel):
        name: str

    finder = Expert(
        "finder", model=real_model.model, model_settings=real_model.settings, output_type=City
    )

    @flow(experts=[finder])
    async def cities(flow: Flow) -> list[str]:
        tasks = [f"I live in {city}. Which city do I live in?" for city in ("Paris", "London")]
        return [x.name for x in await flow.gather(*(flow.run(x, finder, x) for x in tasks))]

    async with App(tmp_path / "db") as app:
        assert await app.run(cities, "Go") == ["Paris", "London"]
