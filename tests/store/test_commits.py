import asyncio

import pytest
from msgspec.structs import replace

from retinue import App, SessionExists, SessionNotFound, StorageError, Text
from retinue.app.edge import wiring_of
from retinue.core.binding import Binding, Lease
from retinue.core.commands import Interrupt, Prompt
from retinue.core.decide import decide
from retinue.core.decision import Decision, Moment
from retinue.core.facts import ManifestRevised, Thread, ThreadOpened
from retinue.core.state import State
from retinue.store.database import Conflict, Statement
from retinue.store.facts import LARGEST_INLINE, PAGE
from retinue.store.store import SENDS, LogCommit

FREE = Lease()
BINDING = Binding("expert", "interrupt", 1.0)


@pytest.fixture
async def store(database):
    async with App(database, drive=False) as app:
        yield wiring_of(app).store


def opening(id):
    root = Thread("root", "expert", "model", True)
    d = Decision(State(id, root), Moment(1.0))
    d.emit_at("", root.id, "", ThreadOpened(root))
    return LogCommit(d.facts, d.state, FREE, FREE, d.now)


async def create(store, id="s"):
    await store.create("tenant", BINDING, commit := opening(id))
    return commit.state


def decided(state, command, held=FREE, lease=FREE):
    d = decide(state, command, Moment(2.0))
    return LogCommit(d.facts, d.state, held, lease, d.now)


def prompt(state, id, text="Hi", **holds):
    return decided(state, Prompt(id, id, (Text(text),)), **holds)


async def log(store, id="s", *span):
    return [fact async for fact in store.facts.scan(id, *span)]


def lose_answers(store, times):
    """The next write lands, but it and the following ones report a failure."""
    write, sends = store.db.write, []

    async def unanswered(statements):
        sends.append(statements)
        if len(sends) > times:
            return await write(statements)
        if len(sends) == 1:
            await write(statements)
        raise StorageError("The connection was lost.")

    store.db.write = unanswered
    return sends


async def test_what_is_loaded_is_what_was_decided(store):
    state, facts = await create(store), []
    large, small = (Text("\0ü" * LARGEST_INLINE),), (Text("Hi"),)
    prompts = [Prompt("a", "a", large), Prompt("b", "b", small)]
    for command in (*prompts, Interrupt("a"), Interrupt("b")):
        await store.append(commit := decided(state, command))
        state, facts = commit.state, [*facts, *commit.facts]
        assert (await store.load("s"))[1] == state
    assert (await log(store))[1:] == facts
    assert (await store.index.run("s", (await store.index.request("s", "a")).run_id)).ended == 4


async def test_a_scan_crosses_pages_without_a_gap(store):
    d = Decision(await create(store), Moment(2.0))
    for _ in range(2 * PAGE - 1):
        d.emit_at("", "root", "", ManifestRevised(1))
    await store.append(LogCommit(d.facts, d.state, FREE, FREE, d.now))
    for after, until in ((0, 2 * PAGE), (1, PAGE + 1), (PAGE - 1, PAGE + 1), (5, 5)):
        cursors = [fact.cursor for fact in await log(store, "s", after, until)]
        assert cursors == list(range(after + 1, until + 1))


async def test_of_commits_decided_at_one_position_one_lands(store):
    state = await create(store)
    commits = [prompt(state, str(n)) for n in range(10)]
    errors = await asyncio.gather(*map(store.append, commits), return_exceptions=True)
    assert sum(isinstance(error, Conflict) for error in errors) == 9
    assert (await log(store))[1:] == commits[errors.index(None)].facts
    assert len(await store.index.turns("s")) == 1


async def test_a_commit_that_fails_is_undone_whole_and_spares_those_beside_it(store):
    commits = [prompt(await create(store, id), "a") for id in "xyz"]
    unmet = Statement("UPDATE sessions SET head = 0 WHERE id = ?", ("absent",), guard=True)
    commits[1] = replace(commits[1], also=[unmet])
    errors = await asyncio.gather(*map(store.append, commits), return_exceptions=True)
    assert [isinstance(error, Conflict) for error in errors] == [False, True, False]
    assert [len(await log(store, id)) for id in "xyz"] == [2, 1, 2]
    assert (await store.load("y"))[1].head == 1
    assert await store.index.turns("y") == []


async def test_a_driver_is_fenced_once_the_epoch_has_moved(store):
    state, first, second = await create(store), Lease("first", 1), Lease("second", 2)
    await store.append(LogCommit([], state, FREE, first, 2.0))
    await store.append(LogCommit([], state, first, second, 2.0))
    with pytest.raises(Conflict):
        await store.append(prompt(state, "a", held=first, lease=first))
    await store.append(prompt(state, "a", held=second, lease=second))
    assert (await store.load("s"))[0].lease == second


async def test_letting_go_conflicts_with_newer_facts(store):
    state, held = await create(store), Lease("driver", 1)
    await store.append(LogCommit([], state, FREE, held, 2.0))
    await store.append(prompt(state, "a", held=held, lease=held))
    with pytest.raises(Conflict):
        await store.append(LogCommit([], state, held, Lease(None, 2), 2.0))
    assert [(due.session_id, due.holder) for due in await store.sessions.due(3.0)] == [
        ("s", "driver")
    ]


async def test_an_idle_session_is_due_for_just_as_long_as_it_is_held(store):
    state, held = await create(store), Lease("driver", 1)
    assert await store.sessions.due(3.0) == []
    await store.append(LogCommit([], state, FREE, held, 2.0))
    assert [due.holder for due in await store.sessions.due(3.0)] == ["driver"]
    await store.append(LogCommit([], state, held, Lease(None, 2), 2.0))
    assert await store.sessions.due(3.0) == []


async def test_a_commit_whose_answer_was_lost_is_resent_and_lands_once(store):
    sends = lose_answers(store, SENDS - 1)
    state = await create(store)
    assert len(sends) == SENDS + 1  # The last is an empty write, which waits for any standby.
    lose_answers(store, SENDS - 1)
    await store.append(prompt(state, "a", lease=Lease("driver", 1)))
    assert len(await log(store)) == 2


async def test_a_resend_does_not_take_anothers_commit_for_its_own(store):
    state = await create(store)
    write = store.db.write

    async def overtaken(statements):
        store.db.write = write
        await store.append(prompt(state, "a"))
        raise StorageError("The connection was lost.")

    store.db.write = overtaken
    with pytest.raises(Conflict):
        await store.append(prompt(state, "a"))


async def test_a_deleted_session_takes_no_commit_and_its_id_no_new_session(store):
    state = await create(store)
    await store.delete("s")
    with pytest.raises(Conflict):
        await store.append(prompt(state, "a"))
    with pytest.raises(SessionExists):
        await create(store)
    with pytest.raises(SessionNotFound):
        await store.load("s")
    assert await log(store) == []


async def test_a_damaged_fact_or_a_missing_blob_is_named(store):
    await store.append(prompt(await create(store), "a", "x" * LARGEST_INLINE))
    [blob] = store.blobs.folder_of("s").glob("blobs/*")
    blob.unlink()
    with pytest.raises(StorageError, match=blob.name):
        await log(store)
    await store.db.write([Statement("UPDATE facts SET blob = NULL, body = ?", (b"\xc1",))])
    with pytest.raises(StorageError, match="Fact 1 of session s"):
        await log(store)
