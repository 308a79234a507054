import subprocess
import sys
from decimal import Decimal

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.wrapper import WrapperModel

from retinue.core.content import Text, Thinking, ToolCall
from retinue.core.usage import Usage
from retinue.runtimes.model import ModelRuntime
from retinue.testing import ScriptedModel, call, think
from tests.support.conversation import Conversation


async def test_the_reply_depends_on_the_conversation_not_on_earlier_requests():
    runtime = ModelRuntime(ScriptedModel([think("Hm."), call("f", name="x")], [], "Done."))
    for _ in range(2):
        chat = Conversation("Go")
        reply = await chat.step(runtime)
        assert reply.parts == (Thinking("Hm."), ToolCall("", "f", '{"name": "x"}'))
        assert reply.opaque is None
        assert reply.model == runtime.name
        chat.answer("ok")
        assert (await chat.step(runtime)).parts == ()
        chat.say("Well?")
        chat.restart()
        assert (await chat.step(runtime)).parts == (Text("Done."),)


@pytest.mark.parametrize(("replies", "why"), [((), "run out"), ((lambda _: None,), "not None")])
async def test_a_faulty_script_says_what_is_wrong(replies, why):
    fault = await Conversation("Go").step(ModelRuntime(ScriptedModel(*replies)))
    assert not fault.retryable
    assert why in fault.message


async def test_a_function_sees_the_request():
    async def script(request):
        return request.results[0].outcome if request.results else call("get_weather", "{oops")

    model = ScriptedModel(script, record=True)
    runtime, chat = ModelRuntime(model), Conversation("Go")
    assert (await chat.step(runtime)).parts[0].arguments_json == "{oops"
    chat.answer("Who knows", outcome="indeterminate")
    chat.say("Hurry")
    assert (await chat.step(runtime)).parts == (Text("indeterminate"),)
    first, second = model.requests
    assert (first.prompt, first.instructions, first.tools) == ("Go", "Be brief.", ["get_weather"])
    assert first.messages == chat.messages[:1]
    assert (second.prompt, second.messages) == ("Hurry", chat.messages[:-1])


async def test_a_function_can_stage_a_fault():
    def overloaded(request):
        raise ModelHTTPError(529, "scripted", headers={"retry-after": "3"})

    fault = await Conversation("Go").step(ModelRuntime(ScriptedModel(overloaded)))
    assert (fault.code, fault.retryable, fault.retry_after) == ("model_unavailable", True, 3)


@pytest.mark.parametrize("cost", [Decimal("0.25"), None])
async def test_usage_is_as_scripted(cost):
    model = ScriptedModel("Hi", usage=Usage(7, 3, 2, 1, cost=cost))
    reply = await Conversation("Go").step(ModelRuntime(model))
    assert reply.usage == Usage(7, 3, 2, 1, requests=1, cost=cost)


async def test_a_delay_streams_word_by_word():
    chat = Conversation("Go")
    await chat.step(ModelRuntime(ScriptedModel([think("Hm"), "One two"], delay=1e-6)))
    assert chat.shown == [("thought", "Hm"), ("message", "One "), ("message", "two")]
    assert chat.messages[-1].text == "One two"


async def test_a_script_sees_what_a_wrapper_leaves_of_the_history():
    class Forgetful(WrapperModel):
        def request_stream(self, messages, *rest):
            return self.wrapped.request_stream(messages[-1:], *rest)

    model = ScriptedModel(lambda request: " ".join(each.text for each in request.messages))
    runtime, chat = ModelRuntime(Forgetful(model)), Conversation("One")
    await chat.step(runtime)
    chat.say("Two")
    await chat.step(runtime)
    assert chat.messages[-1].text == "Two"


def test_a_scripted_turn_is_spared_loading_the_price_list(tmp_path):
    program = """
import asyncio, sys
from retinue import App, Expert
from retinue.testing import ScriptedModel

async def main():
    async with App("app.db") as app:
        print(await app.run(Expert("a", model=ScriptedModel("Hello.")), "Hi."))

asyncio.run(main())
import genai_prices.data_snapshot
print("genai_prices.data" in sys.modules)
genai_prices.data_snapshot.get_snapshot()
print("genai_prices.data" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said.split() == ["Hello.", "False", "True"]
