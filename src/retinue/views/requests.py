"""What each of a turn's requests held, rebuilt from the log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from retinue.core import facts as f
from retinue.core.content import Message, Text
from retinue.core.context.history import without_rewound
from retinue.core.context.summaries import summary_step
from retinue.core.context.transcript import Transcript
from retinue.core.facts import Fact, Failure
from retinue.core.rules import hooks
from retinue.core.serialisable import Serialisable
from retinue.core.step import ToolSpec
from retinue.core.usage import Usage

_CUT = Failure("request_cut", "An interrupt or a crash cut the request short.")
_ASIDE = f.SteerAccepted | f.TurnBriefed | f.Observation  # They may come at any time.


class SentRequest(Struct, Serialisable, frozen=True):
    """One attempt to get a reply from a model. It has a `reply` or a `fault`.

    `messages` are as the model saw them: summarised, clipped and less what was withheld. `note` is
    what a hook put after them. `began_at` is when the attempt became due. In `settings`, headers
    and values that are named like secrets are masked.
    """

    run_id: str
    thread_id: str
    expert_id: str
    model: str
    settings: dict[str, Any]
    instructions: str
    tools: list[ToolSpec]
    messages: list[Message]
    note: str
    reply: Message | None
    fault: Failure | None
    usage: Usage
    began_at: float
    ended_at: float


def requests_of(turn_id: str, facts: Sequence[Fact]) -> list[SentRequest]:
    """`facts` are all of a session's, up to the turn's end. Fewer give only part of each."""
    specs = (fact.request for fact in facts if isinstance(fact, f.Spending) and fact.request)
    texts = {digest: text for spec in specs for digest, text in spec.texts.items()}
    threads: defaultdict[str, list[Fact]] = defaultdict(list)
    for fact in facts:
        threads[fact.thread_id].append(fact)
    used = {fact.thread_id for fact in facts if fact.turn_id == turn_id}
    found = [pair for id in used for pair in _of_thread(turn_id, threads[id], texts)]
    return [request for _, request in sorted(found, key=lambda pair: pair[0])]


def _of_thread(
    turn_id: str, facts: Sequence[Fact], texts: dict[str, str]
) -> Iterator[tuple[int, SentRequest]]:
    transcript, expert_id = Transcript(), ""
    due = latest = 0.0  # the times of the run's commit before this one, and of this one
    commit = 0
    ruled: f.HookRuled | None = None
    opened: list[Message] | None = None  # what a harness was sent, if its step is open
    for fact in without_rewound(facts):
        if fact.turn_id == turn_id and not isinstance(fact, _ASIDE):
            if fact.commit_cursor != commit and opened is None:
                due, latest, commit = latest, fact.at, fact.commit_cursor
            match fact:
                case f.RunQueued(expert_id=who) | f.RunStarted(speaker=str(who)):
                    expert_id = who
                case f.HandedOff(to=who):
                    expert_id = who
                case f.HookRuled():
                    ruled = fact
                case f.StepOpened():
                    opened = list(transcript.messages)
                case _ if isinstance(fact, f.Spending) and _was_sent(fact):
                    request = _request(fact, transcript, texts, expert_id, due, ruled)
                    sent = request.messages if opened is None else opened
                    yield fact.cursor, msgspec.structs.replace(request, messages=sent)
                    opened, latest, commit = None, fact.at, fact.commit_cursor
        transcript.add(fact)


def _was_sent(fact: f.Spending) -> bool:
    if isinstance(fact, f.ModelFailed):  # The step may have failed before it had a request.
        return bool(fact.model or fact.usage.requests)
    return not (isinstance(fact, f.ModelReplied) and (fact.interim or fact.model == f.FLOW))


def _request(
    fact: f.Spending,
    transcript: Transcript,
    texts: dict[str, str],
    expert_id: str,
    began_at: float,
    ruled: f.HookRuled | None,
) -> SentRequest:
    """Format 4 kept no specs, so its requests have only their messages and their outcomes."""
    spec = fact.request or transcript.request or f.RequestSpec(getattr(fact, "model", None) or "")
    if spec.left_out:
        transcript = transcript.without(f.ContentWithheld(*spec.left_out))
    instructions, messages = texts.get(spec.instructions, ""), list(transcript.messages)
    if spec.summary and (fact.request or not isinstance(fact, f.RequestCut) or transcript.draft):
        step = summary_step(transcript, *spec.summary)
        instructions, messages = step.instructions, [step.prompt]
    reply, fault = _outcome(fact, ruled)
    return SentRequest(
        run_id=fact.run_id,
        thread_id=fact.thread_id,
        expert_id=expert_id,
        model=spec.model,
        settings=msgspec.json.decode(texts.get(spec.settings, "{}")),
        instructions=instructions,
        tools=msgspec.json.decode(texts.get(spec.tools, "[]"), type=list[ToolSpec]),
        messages=messages,
        note=spec.note,
        reply=reply,
        fault=fault,
        usage=fact.usage,
        began_at=began_at or fact.at,
        ended_at=fact.at,
    )


def _outcome(fact: f.Spending, ruled: f.HookRuled | None) -> tuple[Message | None, Failure | None]:
    match fact:
        case f.ModelReplied():
            return fact.message, None
        case f.Summarised() | f.SummaryDrafted():
            return Message("assistant", (Text(fact.text),)), None
        case f.ModelFailed():
            return None, fact.error
        case f.ReplyRejected() if ruled:
            return None, hooks.failure(ruled)
    return None, _CUT
