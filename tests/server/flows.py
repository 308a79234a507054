"""Steps that SDK programs take."""

import json
import time

from tests.support.provider import Call
from tests.support.server import MODEL

TOOLSET = {"type": "agent_toolset_20260401"}
LOOKUP = {
    "type": "custom",
    "name": "lookup",
    "description": "Look a word up.",
    "input_schema": {"type": "object", "properties": {"word": {"type": "string"}}},
}


def new_agent(client, name="Helper", **fields):
    return client.beta.agents.create(**{"name": name, "model": MODEL, **fields})


def new_session(client, agent=None, **fields):
    agent = agent or new_agent(client)
    fields = {"agent": getattr(agent, "id", agent), "environment_id": "default", **fields}
    return client.beta.sessions.create(**fields)


def message(text):
    return {"type": "user.message", "content": [{"type": "text", "text": text}]}


def confirmation(id, result="allow", **fields):
    return {"type": "user.tool_confirmation", "tool_use_id": id, "result": result, **fields}


def tool_result(id, text):
    content = [{"type": "text", "text": text}]
    return {"type": "user.custom_tool_result", "custom_tool_use_id": id, "content": content}


def send(client, session, *events, **options):
    return client.beta.sessions.events.send(session.id, events=events, **options).data


def until(stream, type="session.status_idle"):
    seen = []
    for event in stream:
        seen.append(event)
        if event.type == type:
            return seen
    raise AssertionError(f"The stream ended without {type}: {types(seen)}")


def exchange(client, session, *events, **options):
    """Open the stream, send, and read until the session is idle."""
    events = [message(event) if isinstance(event, str) else event for event in events]
    with client.beta.sessions.events.stream(session.id, **options) as stream:
        send(client, session, *events)
        return until(stream)


def history(client, session, **options):
    return list(client.beta.sessions.events.list(session.id, **options))


def types(events):
    return [event.type for event in events]


def of(events, type):
    return [event for event in events if event.type == type]


def said(events):
    return [block.text for event in of(events, "agent.message") for block in event.content]


def after(cursor):
    return {"extra_query": {"after": cursor}}


def frames(response):
    """The fields of each frame of a raw stream."""
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name == "data" else value
        else:
            yield fields
            fields = {}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return value


def delegating(member, does):
    """A script: the coordinator spawns `member`, whose requests `does` answers, and reports."""

    def answer(request):
        if "Delegate." not in request.instructions:
            return does(request)
        if not request.of("call"):
            return Call("spawn_expert", {"expertId": member, "task": "Do it."})
        return "Started." if request.results else "Finished."

    return answer


def calling(*calls):
    """A script that makes the calls, and then repeats their results."""
    return lambda request: " | ".join(request.results) if request.results else list(calls)
