"""The OpenAI Agents SDK with `SQLiteSession`, and with tracing off."""

import json
import resource
from contextlib import ExitStack, asynccontextmanager, closing

from agents import (
    Agent,
    Model,
    ModelResponse,
    Runner,
    SQLiteSession,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from agents.testing import assistant_message, function_call

from benchmarks.contenders import MODELS
from benchmarks.script import INSTRUCTIONS, Script, exchanges, look_up


def _text_of(item):
    if "arguments" in item:
        return json.loads(item["arguments"])["key"]
    content = item.get("output") or item["content"]
    return content if isinstance(content, str) else content[0]["text"]


def _call(turn):
    return function_call("look_up", {"key": turn.key}, call_id=turn.call_id)


def _items(turn):
    return (
        {"role": "user", "content": turn.prompt},
        _call(turn).model_dump(exclude_unset=True),
        {"type": "function_call_output", "call_id": turn.call_id, "output": turn.result},
        {"role": "assistant", "content": turn.answer},
    )


class Scripted(Model):
    """The SDK's own scripted model copies every request, which would count against it."""

    def __init__(self, script):
        self._script = script

    async def get_response(self, system_instructions, input, *args, **kwargs):
        turn, answering = self._script.read(input, _text_of)
        answer = assistant_message(turn.answer, item_id=f"msg_{turn.call_id}")
        return ModelResponse([answer if answering else _call(turn)], Usage(requests=1), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


@asynccontextmanager
async def with_sqlite(folder, model):
    set_tracing_disabled(True)
    # Each session opens a connection on each thread that it uses.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    agent = Agent(
        "clerk",
        instructions=INSTRUCTIONS,
        model=Scripted(model) if isinstance(model, Script) else MODELS[model],
        tools=[function_tool(look_up)],
    )

    async def start(name, past):
        session = sessions.enter_context(closing(SQLiteSession(name, folder / "agents.db")))
        if past:
            await session.add_items([i for turn in exchanges(name, past) for i in _items(turn)])

        async def ask(prompt):
            return (await Runner.run(agent, prompt, session=session)).final_output

        return ask

    with ExitStack() as sessions:
        yield start
