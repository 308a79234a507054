import asyncio
import json

import pytest

from retinue import StorageError
from retinue.app.edge import wiring_of
from retinue.testing import call

pytestmark = pytest.mark.sqlite

FLAGS = ("canContinue", "canSteerNextBoundary", "canQueueAfterCurrent", "canInterrupt")


def flags(context):
    return [context[flag] for flag in FLAGS]


@pytest.fixture
async def every_status(stage):
    """The coordinator, and a thread in each status."""
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}, max_concurrency=1))
    resumable = await lead.spawn("a")
    await stage.turn.interrupt()
    lead = await stage.prompt()
    idle = await lead.spawn("a")
    await idle.reply("The secret")
    waiting = await lead.spawn("a")
    running = await waiting.spawn("b")
    await waiting.wait(running)
    queued = await lead.spawn("b")
    runs = resumable, idle, waiting, running, queued
    names = "resumable", "idle", "waiting", "running", "queued"
    return lead, dict(zip(names, runs, strict=True))


async def test_the_directory_is_whole_and_says_whom_the_caller_may_spawn(stage):
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}))
    listing = await (await lead.spawn("a")).call("list_agents", expertId="b")
    assert listing["availableExperts"] == [
        {"expertId": "a", "description": "Is a", "canSpawn": False},
        {"expertId": "b", "description": "Is b", "canSpawn": True},
    ]


async def test_each_thread_has_its_status_and_what_can_be_done_to_it(every_status):
    lead, runs = every_status
    contexts = await lead.contexts()
    assert list(contexts) == [run.thread for run in runs.values()]
    assert {context["status"]: flags(context) for context in contexts.values()} == {
        "resumable": [True, False, False, False],
        "idle": [True, False, False, False],
        "waiting": [True, True, True, True],
        "running": [True, True, True, True],
        "queued": [True, False, False, True],
    }
    assert contexts[runs["resumable"].thread]["agentId"] is None
    assert contexts[runs["running"].thread]["invocationId"] == runs["running"].id
    assert "secret" not in json.dumps(contexts)


async def test_filters(every_status):
    lead, runs = every_status
    for status, run in runs.items():
        assert list(await lead.contexts(status=status)) == [run.thread]
    assert list(await lead.contexts(expertId="b")) == [
        runs["running"].thread,
        runs["queued"].thread,
    ]
    assert await lead.contexts(expertId="b", status="idle") == {}


async def test_a_member_sees_all_but_the_root_and_itself_with_no_rights(every_status):
    _, runs = every_status
    caller = runs.pop("running")
    contexts = await caller.contexts()
    assert list(contexts) == [run.thread for run in runs.values()]
    assert not any(flag for context in contexts.values() for flag in flags(context))


async def test_a_flag_is_false_where_the_call_would_be_refused(stage):
    team = stage.team(spawn={"a": ["b"], "b": ["a"]}, interact={"b": ["a"]}, max_depth=2)
    parent = await (await stage.begin(team)).spawn("a")
    listing = await (await parent.spawn("b")).call("list_agents")
    assert [flags(context) for context in listing["contexts"]] == [[False, True, True, False]]
    assert [expert["canSpawn"] for expert in listing["availableExperts"]] == [False, False]


async def test_the_flags_are_only_a_snapshot(stage):
    lead = await stage.begin()
    member = await lead.spawn("a")
    assert (await lead.contexts())[member.thread]["canSteerNextBoundary"]
    await member.reply("Done")
    assert (await lead.steer(member, "next_boundary"))["error"] == "too_late"


async def test_the_latest_task_is_summarised_in_240_characters(stage):
    lead = await stage.begin()
    member = await lead.spawn("a", "x" * 240)
    assert (await lead.contexts())[member.thread]["task"] == "x" * 240
    await lead.follow_up(member, "é" * 241)
    assert (await lead.contexts())[member.thread]["task"] == "é" * 239 + "…"
    await stage.turn.interrupt()
    assert (await (await stage.prompt()).contexts())[member.thread]["task"] == "é" * 239 + "…"


async def test_pages_hold_50_by_default_and_miss_nothing(stage):
    lead = await stage.begin()
    await lead.reply(*[call("spawn_expert", expertId="a", task="Work")] * 52)
    first = await lead.call("list_agents")
    second = await lead.call("list_agents", cursor=first["nextCursor"], limit=1)
    third = await lead.call("list_agents", cursor=second["nextCursor"], limit=1)
    assert (len(first["contexts"]), third["nextCursor"]) == (50, None)
    paged = [
        context["contextId"] for page in (first, second, third) for context in page["contexts"]
    ]
    assert paged == list(await lead.contexts(limit=100))
    assert paged == [child.thread_id for child in (await lead.node()).children]


async def test_a_look_up_that_fails_is_made_again(stage, monkeypatch):
    lead = await stage.begin()
    member = await lead.spawn("a")

    async def fail_once(_):
        monkeypatch.undo()
        asyncio.get_running_loop().call_soon(stage.clock.advance, 1)  # past the pause
        raise StorageError("The database went away.")

    monkeypatch.setattr(wiring_of(stage.app).store.index, "threads", fail_once)
    assert list(await lead.contexts()) == [member.thread]
