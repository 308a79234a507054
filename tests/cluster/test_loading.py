"""What a worker reads when it is given a long session that others have been driving."""

import pytest

from retinue import App, Expert
from retinue.store.facts import Facts
from retinue.testing import ScriptedModel

CHAT = Expert("chat", model=ScriptedModel(lambda _: "ok"), context_window=1000)


@pytest.mark.parametrize("seen_before", [False, True], ids=["cold", "far behind"])
async def test_a_worker_reads_a_thread_from_its_last_summary_on(url, monkeypatch, seen_before):
    read, decode, for_transcript = [], Facts.decode, Facts.for_transcript

    async def counted(self, session_id, row, *rest):
        read.append(row[0])
        return await decode(self, session_id, row, *rest)

    async def counted_too(*arguments):
        facts = await for_transcript(*arguments)
        read.extend(fact.cursor for fact in facts)
        return facts

    async with App(url) as worker:
        async with App(url) as other:
            session = await other.create_session(CHAT)
            if seen_before:
                await worker.get_session(session.id)
            for _ in range(70):
                await (await session.prompt("word " * 70)).result()
            events = await session.list_events(limit=1000)
        last = [event for event in events if event.type == "thread.summarised"][-1]

        monkeypatch.setattr(Facts, "decode", counted)
        monkeypatch.setattr(Facts, "for_transcript", counted_too)
        resumed = await worker.resume_session(CHAT, session.id)
        assert await (await resumed.prompt("And?")).result() == "ok"
    assert min(read) == last.since + 1 > len(events) / 2
