"""What a script reads and says, the same in every format."""

import json
from dataclasses import dataclass, field


@dataclass
class Call:
    """A tool call. Arguments given as a string are sent as they are."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Think:
    """Reasoning, which the server signs. Without text, it is redacted."""

    text: str = ""


@dataclass
class Stream:
    """A reply, and how it ends.

    `length` is the token limit, and `refusal` and `full` (the window) are Anthropic's stops.
    The others strike after the parts, before the terminal event:
    `cut` ends the body cleanly, `drop` closes the socket, `error` sends an error event, and
    `stall` is silent until `provider.release()`, and then finishes.
    """

    parts: object
    end: str = "done"
    input_tokens: int = 100
    output_tokens: int = 20


@dataclass
class Events:
    """A stream of exactly these events. Bytes go as they are, and a function is waited for."""

    events: list
    end: str = "done"
    headers: dict = field(default_factory=dict)


@dataclass
class Status:
    """An HTTP error. A `body` is sent as it is, in place of the format's own."""

    status: int
    message: str = "Scripted failure."
    retry_after: float | None = None
    code: str | None = None
    body: object = None


@dataclass
class Item:
    """A piece of a conversation: `text`, `file`, `thinking`, `call` or `result`."""

    role: str
    kind: str
    text: str = ""
    id: str | None = None  # Of a call or its result; of thinking, the signature.
    name: str | None = None


@dataclass
class Request:
    format: str
    body: dict
    instructions: str
    tools: list[str]
    items: list[Item]

    def of(self, kind):
        return [item for item in self.items if item.kind == kind]

    @property
    def prompt(self):
        """The last text from the user."""
        return [item.text for item in self.of("text") if item.role == "user"][-1]

    @property
    def results(self):
        """The text of each tool result since the assistant last spoke."""
        last = max((n for n, i in enumerate(self.items) if i.role == "assistant"), default=0)
        return [item.text for item in self.items[last:] if item.kind == "result"]


class Invalid(Exception):
    """A request that the real provider would answer with 400."""


def words(text):
    first, *rest = text.split(" ")
    return [first, *(" " + word for word in rest)]


def content_items(role, content):
    """The items of an OpenAI message's content, which is a string or a list of blocks."""
    if isinstance(content, str):
        return [Item(role, "text", content)]
    return [
        Item(role, "text", block["text"]) if "text" in block else Item(role, "file")
        for block in content or ()
    ]


def result_items(call_id, content):
    items = content_items("user", content)
    return [Item("user", "result", "".join(item.text for item in items), call_id)] + [
        Item("tool", "file") for item in items if item.kind == "file"
    ]
