import asyncio
import re

import pytest

from retinue import Launcher, TurnFailed
from retinue.testing import Crash, call
from tests.delegation.stage import ids, statuses

pytestmark = pytest.mark.sqlite

WEEKEND = 3 * 86400


async def test_four_members_work_at_once_and_the_root_takes_no_slot(stage):
    lead = await stage.begin()
    runs = [await lead.spawn("a") for _ in range(6)]
    assert await statuses(lead, *runs) == ["running"] * 5 + ["queued"] * 2
    await runs[2].reply("Done")
    assert await statuses(*runs[4:]) == ["running", "queued"]


async def test_three_levels_are_allowed_by_default(stage):
    run = await stage.begin(stage.team(spawn={"a": ["a"]}))
    for _ in range(3):
        run = await run.spawn("a")
    assert (await run.refused("spawn_expert", expertId="a", task="x"))["error"] == "depth_limit"


@pytest.mark.parametrize(("outer", "inner", "working"), [(2, 9, 1), (9, 1, 1), (9, 9, 3)])
async def test_an_inner_launcher_only_narrows_concurrency(stage, outer, inner, working):
    boss = stage.expert("boss", *Launcher([stage.expert("aide")], inner).tools)
    lead = await stage.begin(stage.expert("lead", *Launcher([boss], outer).tools))
    boss = await lead.spawn("boss")
    aides = [await boss.spawn("aide") for _ in range(3)]
    assert (await statuses(*aides)).count("running") == working


@pytest.mark.parametrize(("outer", "inner", "deepest"), [(2, 9, 2), (9, 1, 2), (3, 2, 3)])
async def test_an_inner_launcher_only_narrows_depth(stage, outer, inner, deepest):
    third = stage.expert("3", *Launcher([stage.expert("4")], max_depth=9).tools)
    second = stage.expert("2", *Launcher([third], max_depth=9).tools)
    first = stage.expert("1", *Launcher([second], max_depth=inner).tools)
    run = await stage.begin(stage.expert("lead", *Launcher([first], max_depth=outer).tools))
    for depth in range(1, deepest + 1):
        run = await run.spawn(str(depth))
    refusal = await run.call("spawn_expert", expertId=str(deepest + 1), task="x")
    assert refusal["error"] == "depth_limit"


async def test_continuing_counts_towards_depth_and_the_runs_of_a_turn(stage):
    lead = await stage.begin(stage.team(interact={"a": ["b"]}, max_depth=1), runs_per_turn=3)
    a, b = await lead.spawn("a"), await lead.spawn("b")
    for caller, code in (a, "depth_limit"), (lead, "run_limit"):
        assert (await caller.call("continue_expert", contextId=b.thread, task="x"))["error"] == code


async def test_one_slot_is_enough_for_three_levels(stage):
    runs = [await stage.begin(stage.team(spawn={"a": ["a"]}, max_concurrency=1, max_depth=3))]
    for _ in range(3):
        runs.append(await runs[-1].spawn("a"))
        await runs[-2].wait(runs[-1])
    assert await statuses(*runs) == ["joining", "joining", "joining", "running"]
    for run in reversed(runs):
        await run.reply("Done")
    assert await stage.turn.result() == "Done"


async def test_a_waiting_run_keeps_its_slot_until_its_tools_have_finished(stage):
    opened = asyncio.Event()

    async def slow() -> None:
        await opened.wait()

    team = stage.team(stage.expert("a", slow), "b", spawn={"a": ["b"]}, max_concurrency=1)
    member = await (await stage.begin(team)).spawn("a")
    helper = await member.spawn("b")
    await member.reply(call("slow"), call("wait_experts", invocationIds=[helper.id]))
    assert await statuses(member, helper) == ["running", "queued"]
    opened.set()
    await helper.request()
    assert await statuses(member, helper) == ["joining", "running"]


async def test_woken_runs_get_slots_oldest_first_and_before_queued_ones(stage):
    lead = await stage.begin(stage.team(stage.expert("a", stage.pay), max_concurrency=1))
    first, second, third, fourth = runs = [await lead.spawn("a") for _ in range(4)]
    await first.reply(call("pay", amount=1))
    await second.reply(call("pay", amount=2))
    assert await statuses(*runs) == ["awaiting", "awaiting", "running", "queued"]
    for ticket in await stage.session.list_tickets():
        await stage.session.approve(ticket.id)
    assert await statuses(*runs) == ["ready", "ready", "running", "queued"]
    assert stage.paid == []
    await third.reply("Done")
    await first.reply("Done")
    assert await statuses(second, fourth) == ["running", "queued"]


async def test_continuing_the_thread_of_an_ancestor_would_deadlock(stage):
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}, interact={"b": ["a"]}))
    parent = await lead.spawn("a")
    child = await parent.spawn("b")
    refusal = await child.refused("continue_expert", contextId=parent.thread, task="x")
    assert refusal["error"] == "would_deadlock"
    assert f"b ({child.id}) -> a ({parent.id}) -> b ({child.id})" in refusal["message"]


async def test_a_cycle_over_children_and_lanes_is_refused_with_its_path(stage):
    lead = await stage.begin(stage.team(*"abc", interact={id: [*"abc"] for id in "abc"}))
    a, b, c = [await lead.spawn(id) for id in "abc"]
    behind_b, behind_c = await a.follow_up(b), await b.follow_up(c)
    refusal = await c.refused("continue_expert", contextId=a.thread, task="x")
    assert refusal["error"] == "would_deadlock"
    path = [c, a, behind_b, b, behind_c, c]
    assert re.findall(r"run_\w+", refusal["message"]) == [run.id for run in path]

    await lead.interrupt(behind_b)
    await c.follow_up(a)


async def test_the_barrier_holds_an_answer_until_the_children_have_ended(stage):
    lead = await stage.begin()
    first, second = await lead.spawn("a"), await lead.spawn("b")
    await first.reply("Found one")
    await lead.reply("Early")
    assert await stage.turn.get_status() == "joining"
    await second.reply("Found two")
    note = (await lead.request()).prompt
    assert "Found one" in note
    assert "Found two" in note
    await lead.reply("Final")
    assert await stage.turn.result() == "Final"


async def test_a_child_that_ended_unheard_holds_the_answer_too(stage):
    lead = await stage.begin()
    await (await lead.spawn("a")).reply("Found one")
    await lead.reply("Early")
    assert "Found one" in (await lead.request()).prompt


async def test_there_is_no_barrier_for_children_that_the_run_waited_for_or_stopped(stage):
    lead = await stage.begin()
    heard, stopped = await lead.spawn("a"), await lead.spawn("b")
    await lead.interrupt(stopped)
    await lead.wait(heard)
    await heard.reply("Done")
    await lead.reply("Final")
    assert await lead.status() == "succeeded"


@pytest.fixture
async def lapsed(stage):
    """A coordinator whose barrier has just timed out, its child, and its grandchild."""
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}))
    member = await lead.spawn("a")
    helper = await member.spawn("b")
    await lead.reply("Early")
    stage.clock.advance(599)
    await helper.contexts()
    assert await lead.status() == "joining"
    stage.clock.advance(1)
    assert member.id in (await lead.request()).prompt
    return lead, member, helper


async def test_an_answer_after_the_barriers_timeout_stops_the_descendants(stage, lapsed):
    lead, *descendants = lapsed
    commits = Crash(stage.app)
    await lead.reply("Final")
    assert await stage.turn.result() == "Final"
    assert await statuses(*descendants) == ["interrupted", "interrupted"]
    assert commits.commits == 1


async def test_after_the_barriers_timeout_a_run_may_wait_again(lapsed):
    lead, member, helper = lapsed
    await lead.wait(member)
    await member.interrupt(helper)
    await member.reply("At last")
    assert ids((await lead.result())["completed"]) == [member.id]


async def test_a_child_spawned_after_that_timeout_has_a_barrier_of_its_own(lapsed):
    lead, *_ = lapsed
    await lead.spawn("b")
    await lead.reply("Early again")
    assert await lead.status() == "joining"


@pytest.mark.parametrize("how", ["wait", "barrier"])
async def test_a_ticket_suspends_timeouts_which_then_start_afresh(stage, how):
    lead = await stage.begin(stage.team(stage.expert("a", stage.pay)))
    member = await lead.spawn("a")
    behind = await lead.follow_up(member)
    await (lead.wait(member, behind) if how == "wait" else lead.reply("Early"))
    stage.clock.advance(500)
    await member.reply(call("pay", amount=5))
    assert await stage.turn.settled() == await stage.session.get_status() == "awaiting"

    usage = await stage.turn.get_usage()
    stage.clock.advance(WEEKEND)
    await stage.restart()
    assert (await stage.turn.get_status(), await stage.turn.get_usage()) == ("awaiting", usage)
    await stage.session.approve((await stage.session.list_tickets())[0].id)
    await member.request()
    stage.clock.advance(599)
    await member.contexts()
    assert await lead.status() == "joining"
    stage.clock.advance(1)
    assert '"timedOut":true' in (await lead.reads())[-1]


async def test_timeouts_restart_with_the_work_and_not_with_the_answer(stage):
    lead = await stage.begin(stage.team(stage.expert("a", stage.pay)))
    member = await lead.spawn("a")
    await lead.reply("Early")
    await member.reply(call("pay", amount=5))
    await stage.crash()
    async with stage.bystander() as app:
        [ticket] = await app.list_tickets()
        await (await app.get_session(ticket.session_id)).approve(ticket.id)
    stage.clock.advance(WEEKEND)
    await stage.resume()
    await member.reply("Paid up")
    assert "Paid up" in (await lead.request()).prompt


async def test_a_timeout_runs_while_part_of_the_join_is_working(stage):
    lead = await stage.begin(stage.team(stage.expert("a", stage.pay), "b"))
    awaiting, working = await lead.spawn("a"), await lead.spawn("b")
    await awaiting.reply(call("pay", amount=5))
    await lead.wait(awaiting, working)
    assert await stage.session.get_status() == "running"
    stage.clock.advance(600)
    assert [entry["status"] for entry in (await lead.result())["pending"]] == [
        "awaiting",
        "running",
    ]


async def test_a_member_that_fails_takes_its_descendants_with_it(stage):
    lead = await stage.begin(stage.team(spawn={"a": ["a"]}))
    member, sibling = await lead.spawn("a"), await lead.spawn("b")
    child = await member.spawn("a")
    grandchild = await child.spawn("a")
    await member.fail()
    assert await statuses(member, child, grandchild) == ["failed", "interrupted", "interrupted"]
    assert await statuses(lead, sibling) == ["running", "running"]


async def test_when_a_turn_has_failed_none_of_its_runs_is_active(stage):
    lead = await stage.begin(stage.team(max_concurrency=1))
    runs = await lead.spawn("a"), await lead.spawn("b")
    await lead.fail()
    with pytest.raises(TurnFailed):
        await stage.turn.result()
    assert await statuses(*runs) == ["interrupted", "cancelled"]
    assert await stage.session.get_status() == "idle"


async def test_a_second_prompt_waits_for_the_whole_team_and_goes_to_the_coordinator(stage):
    lead = await stage.begin()
    member = await lead.spawn("a")
    await lead.reply("Early")
    following = await stage.prompt("Next")
    await member.reply("Done")
    assert await following.status() == "queued"
    await lead.reply("Final")
    assert following.thread == lead.thread
    assert (await following.reads())[-2:] == ["Final", "Next"]
