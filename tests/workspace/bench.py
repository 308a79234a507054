"""An expert that makes whichever calls its prompt lists, so that a test can work its tools."""

import asyncio
import json
import uuid

import psutil

from retinue import Expert, workspace_tools
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel, call

FILE_TOOLS = workspace_tools(without=["bash", "web_fetch"])


LASTING_TOOLS = workspace_tools(persistent=True, without=["web_fetch"], approval={"bash": False})


def obey(request):
    if request.results:
        return "Done."
    calls = [call(name, **arguments) for name, arguments in json.loads(request.prompt)]
    told = f"{' '.join(request.tools)}\n{request.instructions}"
    return calls or (told if told.strip() else "Nothing.")


def worker(tools=FILE_TOOLS, **options):
    return Expert("worker", model=ScriptedModel(obey), tools=tools, **options)


async def start(session, *calls):
    return await session.prompt(json.dumps(calls))


async def use_all(session, *calls):
    """The results of calls made in one reply."""
    turn = await start(session, *calls)
    await turn.result()
    [history] = await session.get_message_history()
    return [message.parts[0] for message in history.messages[-1 - len(calls) : -1]]


async def use(session, tool, /, **arguments):
    [result] = await use_all(session, (tool, arguments))
    return result


async def ok(session, tool, /, **arguments):
    result = await use(session, tool, **arguments)
    assert result.outcome == "ok", result.text
    return result.text


async def refused(session, tool, /, **arguments):
    result = await use(session, tool, **arguments)
    assert result.outcome == "error", result.text
    return result.text


async def sh(session, command, **arguments):
    return await ok(session, "bash", command=command, **arguments)


def sleeper():
    """A command that stays, and the word by which `running` finds it."""
    marker = f"marker-{uuid.uuid4().hex}"
    return f"(exec -a {marker} sleep 600)", marker


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or [])]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def briefing(session):
    """The names of its tools, on one line, and then its instructions."""
    return await (await start(session)).result()


def data_folder(app):
    return wiring_of(app).store.folder


def root_of(app, session):
    return wiring_of(app).store.blobs.folder_of(session.id) / "workspace"


def make_skill(parent, name="review", body="Look for bugs.", **files):
    folder = parent / name
    folder.mkdir(parents=True, exist_ok=True)
    front = f"---\nname: {name}\ndescription: How to {name}\n---\n"
    for path, text in {"SKILL.md": f"{front}{body}\n", **files}.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    return folder
