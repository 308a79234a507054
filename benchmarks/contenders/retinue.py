"""Retinue on a SQLite file, as it comes."""

from contextlib import asynccontextmanager

from benchmarks.contenders import MODELS
from benchmarks.script import INSTRUCTIONS, Script, exchanges, look_up
from retinue import App, Expert, ToolCall


def _text_of(message):
    part = message.parts[0]
    return part.arguments["key"] if isinstance(part, ToolCall) else part.text


def _scripted(script):
    from retinue.testing import ScriptedModel, call  # A process on a provider has no use for it.

    def reply(request):
        turn, answering = script.read(request.messages, _text_of)
        return turn.answer if answering else call("look_up", key=turn.key)

    return ScriptedModel(reply)


def _model(model):
    """A script, an API's name, or a pydantic-ai `Model`."""
    if isinstance(model, str):
        return f"{model}:{MODELS[model]}"
    return _scripted(model) if isinstance(model, Script) else model


def expert_on(model, tool=look_up):
    return Expert(
        "clerk",
        instructions=INSTRUCTIONS,
        model=_model(model),
        tools=[tool],
        context_window=10**9,  # No summaries: like its peers, it sends the whole history.
    )


async def grow(app, name, turns):
    session = await app.create_session(expert_on(Script()), session_id=name)
    for turn in exchanges(name, turns):
        await (await session.prompt(turn.prompt)).result()


@asynccontextmanager
async def embedded(folder, model):
    expert = expert_on(model)

    async def start(name, past):
        if past:
            await grow(app, name, past)
            session = await app.resume_session(expert, name)
        else:
            session = await app.create_session(expert, session_id=name)

        async def ask(prompt):
            return await (await session.prompt(prompt)).result()

        return ask

    async with App(folder / "retinue.db", experts=[expert]) as app:
        yield start
