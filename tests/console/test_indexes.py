"""Search, charts and usage, and the indexes that they make on first use, on both databases."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from pydantic_ai import ModelHTTPError

from retinue import App, Expert, tool
from retinue.app.edge import host_of, reader_of, tenancy_of, wiring_of
from retinue.service import indexing, overview
from retinue.service.confinement import ConfinedTenancy, Confinement
from retinue.service.moving import copy_to_postgres
from retinue.service.overview import Overview
from retinue.service.search import find
from retinue.store import derived, text_index
from retinue.testing import ManualClock, ScriptedModel, call
from retinue.views import words
from retinue.views.tally import Sums
from tests.console.experts import book
from tests.support.tenants import as_tenant

parrot = Expert("parrot", model=ScriptedModel(lambda request: "Noted"))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(indexing, "LONGEST_WAIT", 60)
    for name, size in ("SESSIONS", 2), ("FACTS", 7), ("OLDER", 2):
        monkeypatch.setattr(derived, name, size)
    monkeypatch.setattr(text_index, "PAGES_AT_A_TIME", 1)


async def talk(app, id, *prompts, expert=parrot, **options):
    session = await app.create_session(expert, session_id=id, **options)
    for prompt in prompts:
        await (await session.prompt(prompt)).settled()
    return session


async def found(app, query, standing=None):
    result = await find(tenancy_of(app), host_of(app).indexers, query, standing, None, 50)
    assert result.is_whole
    return [each.record.checkpoint.session_id for each in result.sessions]


def overview_of(app):
    return Overview(tenancy_of(app), host_of(app).indexers)


async def test_words_are_found_whole_in_any_case_and_across_a_sessions_messages(database):
    async with App(database) as app:
        await talk(app, "s1", "Le CAFÉ d'Ærø", "order A-1042\0", "हिन्दी 東京タワー")
        await talk(app, "s2", "cafe", "x" * 40_000 + " NOT stored inline")
        await talk(as_tenant(app, "other"), "s3", "cafe")
        renamed = await talk(app, "s4")
        await renamed.update(title="Old name")
        wanted = {
            "café": ["s2", "s1"],
            "1042 cafe ærø": ["s1"],
            "caf": [],
            "東京": ["s1"],
            "हिन्दी": ["s1"],
            'NOT "inline* (': ["s2"],
            "':*&!": [],
            "noted": ["s2", "s1"],
            "old parrot": ["s4"],
            "s2": ["s2"],
            "s3": [],
        }
        assert {query: await found(app, query) for query in wanted} == wanted
        await renamed.update(title="New name")
        await talk(app, "s5", "A new cafe")
        assert (await found(app, "old"), await found(app, "new")) == ([], ["s5", "s4"])


def test_a_session_with_too_many_words_keeps_its_title_and_its_first(monkeypatch):
    monkeypatch.setattr(words, "MOST_BYTES", 20)
    assert words.fold("old | first sécond third", "Title", []) == "title | first"


async def test_metadata_is_exact_and_goes_with_words_and_a_status(database):
    async with App(database) as app:
        await talk(app, "text", "refund", metadata={"n": "3", "name": "Ann Lee", "u": "a=b"})
        await (await talk(app, "number", "refund", metadata={"n": 3})).close()
        await talk(app, "longer", metadata={"n": 30, "name": "Ann"})
        asker = Expert("asker", model=ScriptedModel(call("book", city="Rome")), tools=[book])
        await talk(app, "asking", "Go", expert=asker)
        assert await found(app, "n=3") == ["number", "text"]
        assert await found(app, 'n="3"') == await found(app, "u=a=b") == ["text"]
        assert await found(app, 'name="Ann Lee" refund n=3') == ["text"]
        assert await found(app, "n=3 refund", "closed") == ["number"]
        assert await found(app, "", "closed") == ["number"]
        assert await found(app, "", "awaiting") == ["asking"]
        assert await found(app, "", "running") == []


@pytest.mark.sqlite
async def test_a_database_has_no_index_until_words_are_searched_for(database):
    def tables():
        with closing(sqlite3.connect(database)) as db:
            return db.execute(
                "SELECT name FROM sqlite_master WHERE name LIKE 'derived%'"
            ).fetchall()

    async with App(database) as app:
        session = await talk(app, "s", "Hello", metadata={"a": "b"})
        assert await found(app, "") == await found(app, "a=b", "idle") == ["s"]
        await overview_of(app).tally(await reader_of(app, session.id), 5)
        assert not tables()
        await found(app, "hello")
        assert tables()


async def test_a_process_that_never_searched_keeps_the_index_true(database):
    async with App(database) as searcher, App(database) as other:
        session = await talk(other, "kept", "One")
        await talk(other, "gone", "One")
        assert await found(searcher, "one") == ["gone", "kept"]
        await (await session.prompt("Two")).result()
        await other.delete_session("gone")
        db = wiring_of(other).store.db
        assert await db.read("SELECT fold FROM derived_words") == [("parrot | one noted",)]
        assert await found(searcher, "one two") == await found(searcher, "one") == ["kept"]


@pytest.mark.sqlite
@pytest.mark.parametrize("how", ["deleted", "expired"])
async def test_the_file_keeps_no_word_of_a_session_that_is_gone(database, how):
    clock, filler = ManualClock(), " ".join(f"w{n}" for n in range(3000))
    async with App(database, clock=clock) as app:
        await talk(app, "kept", filler)
        retention = timedelta(days=1) if how == "expired" else None
        await talk(app, "gone", f"QUETZALCOATL {filler}", retention=retention)
        assert await found(app, "quetzalcoatl") == ["gone"]
        if how == "deleted":
            await app.delete_session("gone")
        clock.advance(2 * 86400)
        await wiring_of(app).engine.retention.sweep()
        assert await found(app, "w7") == ["kept"]
    assert b"uetzalcoatl" not in Path(database).read_bytes()


async def test_two_processes_count_each_turn_once_and_time_its_replies(database):
    clock = ManualClock()

    async def slowly(request):
        clock.advance(3)
        return "Done"

    slow = Expert("slow", model=ScriptedModel(slowly))
    async with App(database, clock=clock) as one, App(database, clock=clock, drive=False) as two:
        for id in "abc":
            await talk(one, id, "One", "Two", expert=slow)
        await asyncio.gather(*(overview_of(app).sums(0, 1, "expert") for app in (one, two)))
        await one.delete_session("a")
        rows, is_whole = await overview_of(two).sums(0, 1, "expert")
        total = sum((sums for _, _, sums in rows), Sums())
        assert (is_whole, total.turns, total.requests, total.latency) == (True, 6, 6, 3)
        assert await overview_of(as_tenant(two, "other")).sums(0, 1, "model") == ([], True)


async def test_usage_reads_only_the_end_of_a_long_log(database, monkeypatch):
    monkeypatch.setattr(overview, "UNINDEXED_FACTS", 6)
    async with App(database) as app:
        session = await talk(app, "long", *"abcde")
        reader = await reader_of(app, "long")
        for _ in "from the index", "and with a turn since":
            tally, is_whole = await overview_of(app).tally(reader, reader.state.head)
            assert (is_whole, tally.total.usage) == (True, reader.state.usage)
            await (await session.prompt("More")).result()


async def test_a_failure_stands_until_another_turn_has_run(database):
    def reply(request):
        if request.prompt == "Fail":
            raise ModelHTTPError(401, "scripted")
        return call("book", city="Rome")

    expert = Expert("moody", model=ScriptedModel(reply), tools=[book])
    async with App(database) as app:
        await (await talk(app, "failed", "Fail", expert=expert)).update(title="A later event")
        await talk(app, "blank")
        session = await talk(app, "stopped", "Fail", "Book", expert=expert)
        await (await session.prompt("Never begun")).interrupt()
        await tenancy_of(app).interrupt(session.id)
        listed = await find(tenancy_of(app), host_of(app).indexers, "", None, None, 50)
        endings = await overview_of(app).last_endings(listed.sessions)
        assert [endings[key].status for key in sorted(endings)] == ["failed", "interrupted"]
        assert await found(app, "", "failed") == ["failed"]


async def test_tickets_whose_time_is_up_are_not_counted(database):
    clock = ManualClock()
    model = ScriptedModel(lambda request: call("book", city="Rome"))
    async with App(database, clock=clock) as app:
        for id, timeout in ("brief", 5), ("patient", 500):
            timed = tool(book.function, approval=True, approval_timeout=timeout)
            expert = Expert("asker", model=model, tools=[timed])
            await talk(app, id, "Go", expert=expert)
    async with App(database, clock=clock, drive=False) as app:
        clock.advance(10)
        assert await overview_of(app).count_tickets(100) == len(await app.list_tickets()) == 1


@pytest.mark.postgres
async def test_a_database_that_was_searched_is_copied_and_searched_again(database, tmp_path):
    async with App(source := str(tmp_path / "source.db")) as app:
        await talk(app, "s", "Hello")
        assert await found(app, "hello") == ["s"]
    await copy_to_postgres(source, database)
    async with App(database) as app:
        assert await found(app, "hello") == ["s"]


async def test_a_confined_caller_finds_and_counts_only_their_own(database):
    asker = Expert("asker", model=ScriptedModel(lambda _: call("book", city="Rome")), tools=[book])
    async with App(database) as app:
        for user in "ann", "bob":
            await talk(app, user, "Hello", expert=asker, metadata={"user": user})
            await (await talk(app, f"{user}-2", metadata={"user": user})).close()
        ann = ConfinedTenancy.within(tenancy_of(app), Confinement("ann", {"user": "ann"}))
        indexers = host_of(app).indexers
        wanted = {
            ("", None): ["ann-2", "ann"],
            ("hello", None): ["ann"],
            ("user=bob", None): [],
            ("bob", None): [],
            ("", "awaiting"): ["ann"],
            ("", "closed"): ["ann-2"],
        }
        for query, ids in wanted.items():
            listed = (await find(ann, indexers, *query, None, 50)).sessions
            assert [each.record.checkpoint.session_id for each in listed] == ids
        assert await Overview(ann, indexers).count_tickets(100) == 1
        assert await Overview(ann, indexers).sums(0, 1, "expert") == ([], True)
