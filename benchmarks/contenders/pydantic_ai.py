"""Pydantic AI by itself. It stores nothing: the history is a list in memory."""

from contextlib import asynccontextmanager

from pydantic_ai import Agent
from pydantic_ai import messages as ai
from pydantic_ai.models import Model

from benchmarks.contenders import MODELS
from benchmarks.script import INSTRUCTIONS, Script, exchanges, look_up


def _text_of(message):
    part = message.parts[0]
    return part.args["key"] if isinstance(part, ai.ToolCallPart) else part.content


def _call(turn):
    return ai.ModelResponse([ai.ToolCallPart("look_up", {"key": turn.key}, turn.call_id)])


def _messages(turn):
    return (
        ai.ModelRequest([ai.UserPromptPart(turn.prompt)]),
        _call(turn),
        ai.ModelRequest([ai.ToolReturnPart("look_up", turn.result, turn.call_id)]),
        ai.ModelResponse([ai.TextPart(turn.answer)]),
    )


class Scripted(Model):
    """It prepares nothing, as Retinue's scripted model does not."""

    system = model_name = "scripted"

    def __init__(self, script):
        super().__init__()
        self._script = script

    def prepare_messages(self, messages, *args, **kwargs):
        return messages

    async def request(self, messages, *args, **kwargs):
        turn, answering = self._script.read(messages, _text_of)
        return ai.ModelResponse([ai.TextPart(turn.answer)]) if answering else _call(turn)


def agent_on(model, tool=look_up, capabilities=()):
    return Agent(
        Scripted(model) if isinstance(model, Script) else f"{model}:{MODELS[model]}",
        name="clerk",
        instructions=INSTRUCTIONS,
        model_settings={"max_tokens": 4096},
        tools=[tool],
        capabilities=capabilities,
    )


def sessions_of(run):
    """`run` takes a prompt and the history, and returns the answer and the new messages."""

    async def start(name, past):
        history = [message for turn in exchanges(name, past) for message in _messages(turn)]

        async def ask(prompt):
            answer, new = await run(prompt, history)
            history.extend(new)
            return answer

        return ask

    return start


@asynccontextmanager
async def plain(folder, model):
    agent = agent_on(model)

    async def run(prompt, history):
        result = await agent.run(prompt, message_history=history)
        return result.output, result.new_messages()

    yield sessions_of(run)
