"""A chat on the official client, which checks each chunk and each message against its schemas."""

import json
import uuid
from pathlib import Path

from tests.support.node import packages, run_module


def start_node(script=None, **env):
    script = script or Path(__file__).with_name("chat.mjs").read_text()
    return run_module(packages("ai-sdk", "ai"), script, **env)


def path(agent="clerk"):
    return f"/v1/retinue/agents/{agent}/ai-sdk"


def said(text, id="m1"):
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text}]}


def chunks_of(response):
    assert response.status_code == 200, response.text
    *lines, done = (line[6:] for line in response.text.split("\n") if line.startswith("data: "))
    assert done == "[DONE]"
    return list(map(json.loads, lines))


def outline(message):
    """Each part's text or, for a call, its name and its state."""
    return [
        part["text"] if "text" in part else f"{part['type']} {part.get('state', '')}".strip()
        for part in message["parts"]
        if part["type"] != "step-start"
    ]


class Chat:
    def __init__(self, node, server, key, agent="clerk", id=None, messages=()):
        self.id = id or uuid.uuid4().hex
        self._node, self._name, self._place = node, uuid.uuid4().hex, (server, key, agent)
        api, headers = server.url + path(agent), {"authorization": f"Bearer {key}"}
        self._config = {"id": self.id, "api": api, "headers": headers, "messages": messages}

    def do(self, method=None, *args, until=None):
        """Calls a method, and waits until the chat is at rest or else holds some text."""
        order = {"name": self._name, "config": self._config, "method": method, "args": args}
        print(json.dumps(order | {"until": until}), file=self._node.stdin, flush=True)
        self.state = json.loads(self._node.stdout.readline())
        assert "fault" not in self.state, self.state
        self.messages, self.error = self.state["messages"], self.state.get("error")
        return self

    def send(self, text, until=None, **more):
        return self.do("sendMessage", {"text": text, **more}, until=until)

    def approve(self, part, approved=True, **more):
        answer = {"id": part["approval"]["id"], "approved": approved, **more}
        return self.do("addToolApprovalResponse", answer)

    def request(self, method, route, **options):
        server, key, agent = self._place
        with server.http(key) as http:
            response = http.request(method, f"{path(agent)}/{self.id}/{route}", **options)
        return response.raise_for_status().json()

    def history(self):
        return self.request("GET", "messages")

    def reloaded(self):
        return Chat(self._node, *self._place, self.id, self.history())

    def parts(self, type):
        return [part for part in self.messages[-1]["parts"] if part["type"] == type]

    @property
    def shown(self):
        assert self.error is None
        return list(map(outline, self.messages))

    @property
    def session_id(self):
        return self.messages[-1]["metadata"]["sessionId"]

    def agrees_with_the_server(self):
        """The history is what the client has built of the streams."""

        def content(message):
            parts = (part for part in message["parts"] if part["type"] != "step-start")
            parts = [{k: v for k, v in part.items() if k != "id"} for part in parts]
            return message["id"], message["role"], parts, message.get("metadata", {}).get("status")

        assert list(map(content, self.history())) == list(map(content, self.messages))
        return True
