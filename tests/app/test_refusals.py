"""No message may end a session."""

import asyncio
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retinue import App, Document, Expert, Image, Text, ToolCall, ToolResult, TurnFailed, Usage
from retinue.core.step import CONTENT_FAULTS, REFUSAL, REJECTED, Fault, Reply, Traits
from tests.app.support import ask, said
from tests.simulation.audit import check_pairing

pytestmark = pytest.mark.sqlite

GOOD, BAD = Image(b"good", "image/png"), Image(b"poison", "image/png")


class Picky:
    """Refuses any request with a `banned` word in it. "call X" makes a call that returns X."""

    kind = name = "picky"
    steerable, stateful = True, False

    def __init__(self, how=REJECTED):
        self.how, self.banned, self.requests = how, {"poison"}, []

    async def traits(self):
        return Traits()

    async def aclose(self):
        pass

    async def step(self, transcript, host):
        check_pairing(messages := transcript.messages)
        self.requests.append(sent := repr(messages))
        if any(word in sent for word in self.banned):
            if self.how == "stop":
                return Reply((Text("I cannot."),), Usage(), "m", "refusal")
            return Fault(self.how, "Not that.")
        last = messages[-1]
        if last.role == "user" and last.text.startswith("call "):
            return Reply((ToolCall("", "fetch", f'{{"what": "{last.text[5:]}"}}'),), Usage(), "m")
        return Reply((Text("poison" if last.text == "slip" else "Fine"),), Usage(), "m")


def fetch(what: str):
    return {"picture": BAD, "words": "some poison", "nice": GOOD}.get(what, what)


async def start(app, runtime, **options):
    return await app.create_session(Expert("a", runtime=runtime, tools=[fetch], **options))


async def outcome(session, content):
    try:
        return await ask(session, content)
    except TurnFailed as failed:
        return failed.code


async def withheld(session):
    return [e for e in await session.list_events() if e.type == "thread.content_withheld"]


async def test_a_refused_image_becomes_a_note_and_the_turn_goes_on(database):
    picky = Picky()
    async with App(database) as app:
        session = await start(app, picky)
        await ask(session, ["First", GOOD])
        assert await ask(session, ["Look", BAD]) == "Fine"
        assert "Look" in picky.requests[-1] and "was removed" in picky.requests[-1]
        assert "b'good'" in picky.requests[-1]
        [history] = await session.get_message_history()
        assert BAD in history.messages[2].parts
    async with App(database) as app:
        session = await app.resume_session(Expert("a", runtime=picky), session.id)
        for each in session, await session.branch():
            picky.requests.clear()
            assert await ask(each, "Next") == "Fine"
            assert len(picky.requests) == 1 and "b'good'" in picky.requests[0]


@pytest.mark.parametrize("what", ["picture", "words"])
async def test_a_refused_result_becomes_a_note_and_the_turn_goes_on(database, what):
    picky = Picky()
    async with App(database) as app:
        session = await start(app, picky)
        assert await ask(session, f"call {what}") == "Fine"
        assert f"call {what}" in picky.requests[-1]
        [history] = await session.get_message_history()
        [result] = history.messages[2].parts
        assert isinstance(result, ToolResult) and "poison" in repr(result)


async def test_nothing_is_withheld_if_the_content_was_not_the_cause(database):
    picky = Picky()
    async with App(database) as app:
        session = await start(app, picky)
        await ask(session, ["First", GOOD])
        picky.banned = {""}
        assert await outcome(session, ["Second", GOOD]) == REJECTED
        picky.banned = set()
        assert await ask(session, "Again") == "Fine"
        assert await withheld(session) == []
        assert picky.requests[-1].count("b'good'") == 2


@pytest.mark.parametrize("how", ["stop", REFUSAL])
async def test_a_turn_refused_on_policy_is_sent_once(database, how):
    picky = Picky(how)
    async with App(database) as app:
        session = await start(app, picky)
        await ask(session, "My name is Ada.")
        assert await outcome(session, "Make poison") == REFUSAL
        assert await ask(session, "Hello") == "Fine"
        assert ("user", "Make poison") in await said(session)
    assert sum("poison" in request for request in picky.requests) == 1
    assert "Ada" in picky.requests[-1]


async def test_a_second_bad_prompt_does_not_cost_the_history(database):
    picky = Picky("stop")
    async with App(database) as app:
        session = await start(app, picky)
        await ask(session, "My name is Ada.")
        assert [await outcome(session, "Make poison") for _ in range(2)] == [REFUSAL] * 2
        assert await ask(session, "Hello") == "Fine"
    assert "Ada" in picky.requests[-1]


CONTENTS = st.sampled_from(
    [
        *("hello", "old", "poison", "slip", "long " * 300, "long poison " * 150),
        *(f"call {what}" for what in ("picture", "words", "nice", "old")),
        *([BAD], ["see", GOOD], ["poison", BAD], [Document(b"poison", "text/plain")]),
    ]
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    contents=st.lists(CONTENTS, min_size=1, max_size=6),
    how=st.sampled_from([*CONTENT_FAULTS, "stop"]),
    banned_later=st.sets(st.sampled_from(["b'good'", "'old'"])),
    window=st.sampled_from([None, 1200]),
)
def test_after_any_content_and_any_refusal_a_plain_prompt_is_answered(
    contents, how, banned_later, window
):
    async def converse(folder):
        async with App(f"{folder}/a.db") as app:
            session = await start(app, picky := Picky(how), context_window=window)
            for content in contents:
                await outcome(session, content)
            picky.banned |= banned_later
            await outcome(session, "poison")
            assert await ask(session, "plain") == "Fine"
            picky.requests.clear()
            assert await ask(session, "plain") == "Fine"
            assert not any(word in sent for sent in picky.requests for word in picky.banned)

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(converse(folder))
