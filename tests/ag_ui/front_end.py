"""A chat page on the official client, which checks every stream against the protocol."""

import json
import uuid
from pathlib import Path

from tests.support.node import packages, run_module

SCRIPT = Path(__file__).with_name("front_end.mjs").read_text()
COLOUR = {
    "name": "set_colour",
    "description": "Colour the page.",
    "parameters": {
        "type": "object",
        "properties": {"colour": {"type": "string"}},
        "required": ["colour"],
    },
}


def start_node(script, **env):
    """Runs a module that can import `@ag-ui/client`."""
    return run_module(packages("ag-ui", "@ag-ui/client"), script, **env)


def new_id():
    return uuid.uuid4().hex


def user(content, id=None):
    return {"id": id or new_id(), "role": "user", "content": content}


def result(call_id, content, **fields):
    return {"id": new_id(), "role": "tool", "toolCallId": call_id, "content": content, **fields}


def verdict(id, **payload):
    return {"interruptId": id, "status": "resolved", "payload": payload}


def path(agent):
    return f"/v1/retinue/agents/{agent}/ag-ui"


class Run(list):
    """Its events."""

    def of(self, type):
        return [event for event in self if event["type"] == type]

    @property
    def text(self):
        return "".join(event["delta"] for event in self.of("TEXT_MESSAGE_CONTENT"))

    @property
    def outcome(self):
        assert self[-1]["type"] == "RUN_FINISHED", self[-1]
        return self[-1]["outcome"]

    @property
    def code(self):
        assert self[-1]["type"] == "RUN_ERROR", self[-1]
        return self[-1]["code"]

    @property
    def session_id(self):
        return self[0]["metadata"]["sessionId"]


def post(http, *messages, agent="clerk", **fields):
    """A run without the client, in which the test writes the whole input."""
    body = {"threadId": "thread", "runId": new_id(), "messages": messages, **fields}
    return http.post(path(agent), json=body)


def events_of(response):
    assert response.status_code == 200, response.text
    lines = response.text.split("\n")
    return Run(json.loads(line[5:]) for line in lines if line.startswith("data:"))


class Page:
    def __init__(self, node, server, key, agent="clerk", thread=None):
        self.thread, self.messages = thread or new_id(), []
        self._node, self._name, self._place = node, new_id(), (server, key, agent)
        self._config = {
            "url": server.url + path(agent),
            "headers": {"x-api-key": key},
            "threadId": self.thread,
        }

    def reloaded(self):
        """The same thread, in a page that holds no messages."""
        return Page(self._node, *self._place, self.thread)

    def run(self, *messages, leave_after=None, on_event=lambda event: None, **parameters):
        """Adds the messages, of which text is the user's, and runs the agent."""
        order = {
            "name": self._name,
            "config": self._config,
            "add": [user(each) if isinstance(each, str) else each for each in messages],
            "parameters": parameters,
            "leaveAfter": leave_after,
        }
        print(json.dumps(order), file=self._node.stdin, flush=True)
        run = Run()
        while "event" in (line := json.loads(self._node.stdout.readline())):
            run.append(line["event"])
            on_event(line["event"])
        assert (line["error"], line["warnings"]) == (None, [])
        self.messages = line["messages"]
        return run

    @property
    def shown(self):
        """Each message as its role and its content or, without any, the names of its calls."""
        return [
            (m["role"], m.get("content") or [c["function"]["name"] for c in m["toolCalls"]])
            for m in self.messages
            if m.get("content") or m.get("toolCalls")
        ]
