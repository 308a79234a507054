"""A stored session's requests and replies, in a form that another session's can be compared with.

Ids are random, so each is written as its kind and its place among those of one request.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import takewhile, zip_longest

from retinue.core import facts as f
from retinue.core.content import Document, Image, Message, Part, Text, ToolCall, ToolResult
from retinue.views.requests import SentRequest, requests_of

_ID = re.compile(r"\b(sesn|thr|run|turn|lane|call)_(?:[0-9a-z]{24}|[0-9a-z]{16}|[0-9a-z]{12})\b")
_SHOWN = 80


@dataclass(frozen=True)
class Wording:
    """What a request says. `ids` has what stands for each id in it."""

    instructions: str
    tools: str
    messages: tuple[str, ...]
    ids: dict[str, str]

    @classmethod
    def of(cls, instructions: str, tools: Iterable[str], messages: Sequence[Message]) -> "Wording":
        ids: dict[str, str] = {}
        counts: defaultdict[str, int] = defaultdict(int)

        def numbered(found: re.Match[str]) -> str:
            if found[0] not in ids:
                counts[found[1]] += 1
                ids[found[0]] = f"{found[1]}_#{counts[found[1]]}"
            return ids[found[0]]

        # Each request repeats the last one's messages, which are kept once.
        said = tuple(sys.intern(_ID.sub(numbered, _said(message))) for message in messages)
        return cls(_ID.sub(numbered, instructions.strip()), ", ".join(sorted(tools)), said, ids)

    def shared(self, other: "Wording") -> int:
        """How many messages both begin with."""
        pairs = zip(self.messages, other.messages, strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    def translate(self, text: str, into: "Wording") -> str:
        """The text with this request's ids replaced by their counterparts in another."""
        theirs = {place: id for id, place in into.ids.items()}
        return _ID.sub(lambda found: theirs.get(self.ids.get(found[0], ""), found[0]), text)


@dataclass
class Exchange:
    """One request, with how its last attempt ended. `step` counts the replies that it holds."""

    sent: SentRequest
    step: int
    described: bool  # Format 4 kept neither instructions nor tools.
    served: int = 0

    @cached_property
    def wording(self) -> Wording:
        sent = self.sent
        note = [Message("user", (Text(sent.note),))] if sent.note.strip() else []
        return Wording.of(sent.instructions, (t.name for t in sent.tools), [*sent.messages, *note])

    def difference(self, asked: Wording) -> str | None:
        """The first place where a request departs from this one."""
        recorded = self.wording
        places = [
            ("its instructions", recorded.instructions, asked.instructions),
            ("its tools", recorded.tools, asked.tools),
        ] * self.described
        pairs = zip_longest(recorded.messages, asked.messages, fillvalue="")
        places += [(f"message {n}", old, new) for n, (old, new) in enumerate(pairs, 1)]
        for place, old, new in places:
            if old != new:
                request = f"Request {self.step + 1} of {self.sent.expert_id}"
                return f"{request} differs from the recording in {place}:\n{_contrast(old, new)}"
        return None


class Recording:
    """`window` is the one that its summaries were made to fit, if it has any."""

    def __init__(self, facts: Sequence[f.Fact]) -> None:
        turns = [fact for fact in facts if isinstance(fact, f.RunQueued) and not fact.parent_id]
        specs = [fact.request for fact in facts if isinstance(fact, f.Spending) and fact.request]
        self.prompts = [turn.content for turn in turns if turn.content]
        self.window = next((spec.summary[1] for spec in specs if spec.summary), None)
        self.exchanges: list[Exchange] = []
        latest: dict[str, Exchange] = {}
        ends = {fact.turn_id: place for place, fact in enumerate(facts, 1)}
        for turn in turns:  # Each is read as of its own end, before any rewind could hide it.
            for sent in requests_of(turn.run_id, facts[: ends[turn.run_id]]):
                last = latest.get(sent.run_id)
                if last and last.sent.fault and last.sent.messages == sent.messages:
                    last.sent = sent
                else:
                    latest[sent.run_id] = Exchange(sent, step_of(sent.messages), bool(specs))
                    self.exchanges.append(latest[sent.run_id])

    def nearest(self, asked: Wording, step: int) -> Exchange | None:
        """Threads may ask in any order, so a request is known by what it says.

        Equal requests take their recorded replies in turn.
        """
        alike = [each for each in self.exchanges if each.step == step]
        if not any(each.wording.shared(asked) for each in alike):
            if step and any(e.wording.shared(asked) for e in self.exchanges if e.step == step - 1):
                return None  # Its own thread is recorded, and stops short of this.
            if len({each.sent.expert_id for each in self.exchanges}) > 1:
                alike = [e for e in alike if e.wording.instructions == asked.instructions] or alike

        def likeness(each: Exchange) -> tuple[bool, int, bool, int]:
            same = each.wording.instructions == asked.instructions
            return not each.difference(asked), each.wording.shared(asked), same, -each.served

        if found := max(alike, key=likeness, default=None):
            found.served += 1
        return found


def step_of(messages: Sequence[Message]) -> int:
    return sum(message.role == "assistant" for message in messages)


def _said(message: Message) -> str:
    return f"{message.role}: {_all(message.parts)}"


def _all(parts: Iterable[Part]) -> str:
    return " ".join(filter(None, map(_part, parts)))


def _part(part: Part) -> str:
    match part:
        case Text():
            return part.text.strip()
        case ToolCall():
            return f"{part.name}({part.arguments_json})"
        case ToolResult():
            outcome = f" ({part.outcome})" if part.is_error else ""
            return f"{part.name}{outcome} -> {_all(part.content)}"
        case Image() | Document():
            return f"[{part.media_type} {sha256(part.data).hexdigest()[:12]}]"
    return ""


def _contrast(old: str, new: str) -> str:
    """Both texts, from a little before where they part."""
    parting = next((n for n, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    start = max(0, parting - _SHOWN)

    def excerpt(text: str) -> str:
        before, after = "…" * (start > 0), "…" * (len(text) > parting + _SHOWN)
        return f"{before}{text[start : parting + _SHOWN]!r}{after}" if text else "nothing"

    return f"  recorded: {excerpt(old)}\n  now:      {excerpt(new)}"
