import pytest
from pydantic import BaseModel

from retinue.testing import call
from tests.delegation.stage import ids, statuses

pytestmark = pytest.mark.sqlite


def entry(run, status, **more):
    place = {key: run.started[key] for key in ("invocationId", "contextId", "agentId")}
    return {**place, "status": status, **more}


async def test_it_waits_for_all_by_default(stage):
    lead = await stage.begin()
    first, second = await lead.spawn("a"), await lead.spawn("b")
    await lead.wait(first, second)
    await second.reply("Two")
    assert await lead.status() == "joining"
    await first.reply("One")
    assert await lead.result() == {
        "completed": [
            entry(first, "succeeded", output="One"),
            entry(second, "succeeded", output="Two"),
        ],
        "pending": [],
        "timedOut": False,
    }


async def test_any_returns_with_the_first_to_end(stage):
    lead = await stage.begin()
    first, second = await lead.spawn("a"), await lead.spawn("b")
    await lead.wait(first, second, returnWhen="any")
    await second.reply("Two")
    assert await lead.result() == {
        "completed": [entry(second, "succeeded", output="Two")],
        "pending": [entry(first, "running")],
        "timedOut": False,
    }


async def test_a_run_that_has_ended_is_reported_at_once_and_as_often_as_asked(stage):
    lead = await stage.begin()
    member = await lead.spawn("a")
    await member.reply("Done")
    for _ in range(2):
        await lead.wait(member, member)
        assert (await lead.result())["completed"] == [entry(member, "succeeded", output="Done")]


async def test_a_failure_is_a_result_and_leaves_the_siblings_alone(stage):
    lead = await stage.begin()
    failing, sibling = await lead.spawn("a"), await lead.spawn("b")
    await lead.wait(failing)
    await failing.fail()
    [ended] = (await lead.result())["completed"]
    assert "401" in ended["error"]["message"]
    assert ended == entry(failing, "failed", error=ended["error"])
    assert await statuses(lead, sibling) == ["running", "running"]


@pytest.mark.parametrize(
    ("options", "seconds"),
    [({}, 600), ({"timeoutMs": 30_000}, 30), ({"timeoutMs": 3_600_000}, 3600)],
)
async def test_a_timeout_cancels_nothing(stage, options, seconds):
    lead = await stage.begin()
    member = await lead.spawn("a")
    await lead.wait(member, **options)
    stage.clock.advance(seconds - 1)
    await member.contexts()  # A commit, which would fire the timeout if it were due.
    assert await lead.status() == "joining"
    stage.clock.advance(1)
    timed_out = {"completed": [], "pending": [entry(member, "running")], "timedOut": True}
    assert await lead.result() == timed_out

    await lead.wait(member)
    await member.reply("Late")
    assert ids((await lead.result())["completed"]) == [member.id]


@pytest.mark.parametrize("milliseconds", [-1, 0, 29_999, 3_600_001])
async def test_a_timeout_out_of_range_is_refused(stage, milliseconds):
    lead = await stage.begin()
    member = await lead.spawn("a")
    await member.request()
    refusal = await lead.refused("wait_experts", invocationIds=[member.id], timeoutMs=milliseconds)
    assert refusal["error"] == "invalid_arguments"
    assert "timeoutMs" in refusal["message"]


async def test_two_waits_in_one_reply_each_get_their_result(stage):
    lead = await stage.begin()
    runs = await lead.spawn("a"), await lead.spawn("b")
    await lead.reply(*(call("wait_experts", invocationIds=[run.id]) for run in runs))
    for run in reversed(runs):
        await run.reply(f"From {run.id}")
    for run, result in zip(runs, (await lead.request()).results, strict=True):
        assert f"From {run.id}" in result.text


async def test_a_long_answer_is_clipped_and_only_its_parent_can_read_on(stage):
    lead = await stage.begin(shown_output_bytes=1000)
    member, other = await lead.spawn("a"), await lead.spawn("b")
    await member.reply("x" * 1000 + "the rest")
    await lead.wait(member)
    output = (await lead.result())["completed"][0]["output"]
    assert "the rest" not in output
    assert f'read_output(id="{member.id}", offset=1000)' in output

    for reader in lead, other:
        await reader.reply(call("read_output", id=member.id, offset=1000))
    assert (await lead.request()).results[0].text == "the rest"
    assert (await other.request()).results[0].is_error


async def test_a_long_error_is_abridged(stage):
    lead = await stage.begin()
    member = await lead.spawn("a")
    await lead.interrupt(member, reason="x" * 10**5)
    await lead.wait(member)
    assert 3000 < len((await lead.result())["completed"][0]["error"]["message"]) < 5000


async def test_a_structured_answer_arrives_as_json(stage):
    class Finding(BaseModel):
        line: int

    lead = await stage.begin(stage.team(stage.expert("a", output_type=Finding)))
    member = await lead.spawn("a")
    await lead.wait(member)
    await member.reply('{"line": 7}')
    assert (await lead.result())["completed"][0]["output"] == {"line": 7}
