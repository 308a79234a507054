import pytest

from retinue import Launcher
from retinue.testing import Crash, call
from tests.delegation.stage import statuses

pytestmark = pytest.mark.sqlite

SIX = {
    "spawn_expert",
    "continue_expert",
    "list_agents",
    "wait_experts",
    "steer_expert",
    "interrupt_expert",
}


async def test_everyone_in_a_team_has_the_six_tools(stage):
    lead = await stage.begin()
    member = await lead.spawn("a")
    assert (
        set((await lead.request()).tools)
        == set((await member.request()).tools)
        == {*SIX, "read_output"}
    )


async def test_of_a_launcher_only_the_holder_has_them(stage):
    lead = await stage.begin(stage.expert("lead", *Launcher([stage.expert("a")]).tools))
    member = await lead.spawn("a")
    assert set((await lead.request()).tools) == {*SIX, "read_output"}
    assert (await member.request()).tools == []


async def test_spawn_returns_at_once_with_a_new_thread_each_time(stage):
    lead = await stage.begin()
    first, second = await lead.spawn("a", "One"), await lead.spawn("a", "Two")
    assert first.started == {
        "expertId": "a",
        "contextId": first.thread,
        "agentId": (await first.node()).lane_id,
        "invocationId": first.id,
        "status": "queued",
    }
    for key in "contextId", "agentId", "invocationId":
        assert first.started[key] != second.started[key]
    assert (await first.reads(), await second.reads()) == (["One"], ["Two"])


async def test_a_spawn_and_its_result_are_one_commit(stage):
    lead = await stage.begin()
    await lead.request()
    crash = Crash(stage.app, at=1, landed=True)
    stage.asked[lead.id].result()[1].set_result(call("spawn_expert", expertId="a", task="Work"))
    await crash.wait()
    await stage.restart()
    [child] = (await lead.node()).children
    assert (await lead.result())["invocationId"] == child.id


async def test_continuing_a_thread_of_this_turn_joins_its_lane(stage):
    lead = await stage.begin()
    first = await lead.spawn("a", "One")
    second = await lead.follow_up(first, "Two")
    assert second.started == first.started | {
        "invocationId": second.id,
        "agentDisposition": "reused",
    }
    assert second.id != first.id
    await first.reply("Did one")
    assert await second.reads() == ["One", "Did one", "Two"]


async def test_a_lane_runs_one_at_a_time_in_order(stage):
    lead = await stage.begin()
    runs = [await lead.spawn("a")]
    runs += [await lead.follow_up(runs[0]) for _ in range(2)]
    assert await statuses(*runs) == ["running", "queued", "queued"]
    await runs[0].reply("Done")
    assert await statuses(*runs) == ["succeeded", "running", "queued"]


async def test_a_thread_of_an_earlier_turn_comes_back_in_a_new_lane(stage):
    lead = await stage.begin()
    first = await lead.spawn("a", "One")
    await first.reply("Did one")
    await stage.turn.interrupt()

    lead = await stage.prompt()
    second, third = await lead.follow_up(first, "Two"), await lead.follow_up(first)
    assert [run.started["agentDisposition"] for run in (second, third)] == [
        "materialized",
        "reused",
    ]
    assert first.started["agentId"] != second.started["agentId"] == third.started["agentId"]
    assert await second.reads() == ["One", "Did one", "Two"]


async def test_a_failed_or_interrupted_thread_can_be_continued(stage):
    lead = await stage.begin(stage.team(stage.expert("a", stage.pay)))
    failed, stopped = await lead.spawn("a"), await lead.spawn("a")
    await failed.fail()
    await stopped.reply(call("pay", amount=1))
    await lead.interrupt(stopped)

    assert await (await lead.follow_up(failed, "Retry")).reads() == ["Work", "Retry"]
    request = await (await lead.follow_up(stopped, "Recover")).request()
    assert [message.role for message in request.messages] == ["user", "assistant", "tool", "user"]


async def test_a_member_that_a_deploy_removed_fails_its_run_and_not_the_turn(stage):
    lead = await stage.begin()
    member = await lead.spawn("a")
    await member.request()
    await lead.wait(member)
    stage.definition = stage.team("b")
    await stage.restart()
    assert (await lead.result())["completed"][0]["error"]["code"] == "expert_missing"


@pytest.mark.parametrize(
    ("name", "arguments", "code", "way_out"),
    [
        ("spawn_expert", {"expertId": "c", "task": "x"}, "unknown_expert", "may spawn: a, b"),
        ("spawn_expert", {"expertId": "lead", "task": "x"}, "unknown_expert", "may spawn: a, b"),
        ("spawn_expert", {"expertId": "a"}, "invalid_arguments", "task"),
        ("spawn_expert", {"expertId": "a", "task": " \n"}, "invalid_arguments", "blank"),
        ("spawn_expert", {"expert_id": "a", "task": "x"}, "invalid_arguments", "expertId"),
        ("spawn_expert", {"expertId": ["a"], "task": "x"}, "invalid_arguments", "expertId"),
        ("spawn_expert", {"arguments_json": '{"expertId": "a'}, "invalid_arguments", "JSON"),
        ("continue_expert", {"contextId": "a", "task": "x"}, "unknown_context", "list_agents"),
        ("continue_expert", {"contextId": "\0", "task": "x"}, "unknown_context", "list_agents"),
        ("continue_expert", {"contextId": "x" * 10**5, "task": "x"}, "unknown_context", "spawn"),
        ("continue_expert", {"agentId": "x", "task": "x"}, "invalid_arguments", "contextId"),
        ("list_agents", {"limit": 0}, "invalid_arguments", "limit"),
        ("list_agents", {"limit": 101}, "invalid_arguments", "100"),
        ("list_agents", {"status": "done"}, "invalid_arguments", "resumable"),
        ("list_agents", {"cursor": "2"}, "invalid_cursor", "nextCursor"),
        ("wait_experts", {"invocationIds": []}, "invalid_arguments", "invocationIds"),
        ("wait_experts", {"invocationIds": ["x"]}, "not_authorized", "None is outstanding"),
        ("wait_experts", {"invocationIds": ["x"], "returnWhen": 1}, "invalid_arguments", "any"),
        (
            "steer_expert",
            {"invocationId": "x", "instruction": "x"},
            "invalid_arguments",
            "delivery",
        ),
        ("interrupt_expert", {"invocationId": "x"}, "unknown_invocation", "list_agents"),
        ("interrupt_expert", {"x" * 10**5: 1}, "invalid_arguments", "invocationId"),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_bad_call_says_what_to_do_and_changes_nothing(
    stage, name, arguments, code, way_out
):
    refusal = await (await stage.begin()).refused(name, **arguments)
    assert refusal["error"] == code
    assert way_out in refusal["message"]


async def test_a_bad_call_leaves_the_others_in_its_reply_alone(stage):
    lead = await stage.begin()
    await lead.reply(*(call("spawn_expert", expertId=id, task="Work") for id in "acb"))
    assert [result.is_error for result in (await lead.request()).results] == [False, True, False]
    assert [child.expert_id for child in (await lead.node()).children] == ["a", "b"]
