import pytest

from retinue import TicketError
from retinue.runtimes.model import ModelRuntime
from retinue.testing import call
from tests.delegation.stage import ids, statuses

pytestmark = pytest.mark.sqlite

DELIVERIES = ["next_boundary", "after_current"]
INSTRUCTION = "Change course"


async def fates(stage):
    return [event.type for event in await stage.log() if event.type.startswith("steer.")]


@pytest.fixture
async def pair(stage):
    """The coordinator, and a member that is in a model call."""
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}))
    member = await lead.spawn("a")
    await member.request()
    return lead, member


async def test_next_boundary_goes_in_before_the_next_model_call(stage, pair):
    lead, member = pair
    assert await lead.steer(member, "next_boundary") == {
        "invocationId": member.id,
        "status": "accepted",
        "delivery": "next_boundary",
    }
    await member.contexts()
    assert (await member.reads())[-1] == INSTRUCTION
    await member.contexts()
    assert (await member.reads()).count(INSTRUCTION) == 1
    assert await fates(stage) == ["steer.accepted", "steer.delivered"]


async def test_next_boundary_wakes_a_run_that_is_waiting(pair):
    lead, member = pair
    helper = await member.spawn("b")
    await member.wait(helper)
    await lead.steer(member, "next_boundary")
    report = await member.result()
    assert (ids(report["pending"]), report["timedOut"]) == ([helper.id], False)
    assert (await member.reads())[-1] == INSTRUCTION


async def test_after_current_waits_for_the_answer_and_the_same_run_goes_on(pair):
    lead, member = pair
    helper = await member.spawn("b")
    await member.wait(helper)
    await lead.steer(member, "after_current")
    assert await member.status() == "joining"
    await helper.reply("Helped")
    assert INSTRUCTION not in await member.reads()
    await member.reply("First answer")
    assert (await member.reads())[-2:] == ["First answer", INSTRUCTION]
    await member.reply("Second answer")
    await lead.wait(member)
    assert (await lead.result())["completed"][0]["output"] == "Second answer"


@pytest.mark.parametrize("delivery", DELIVERIES)
async def test_a_steer_reaches_a_run_at_the_barrier(pair, delivery):
    lead, member = pair
    helper = await member.spawn("b")
    await member.reply("Early")
    await lead.steer(member, delivery)
    assert (await member.reads())[-1] == INSTRUCTION
    assert await helper.status() == "running"


async def test_steers_are_read_in_order(pair):
    lead, member = pair
    for instruction in "One", "Two":
        await lead.steer(member, "next_boundary", instruction)
    await member.contexts()
    assert (await member.reads())[-2:] == ["One", "Two"]


@pytest.mark.parametrize("delivery", DELIVERIES)
async def test_an_accepted_steer_survives_a_crash(stage, pair, delivery):
    lead, member = pair
    await lead.steer(member, delivery)
    await stage.restart()
    await member.reply("Answer")
    assert await fates(stage) == ["steer.accepted", "steer.delivered"]


@pytest.mark.parametrize("delivery", DELIVERIES)
@pytest.mark.parametrize("end", ["fails", "is interrupted"])
async def test_an_undelivered_steer_is_recorded_and_never_leaks(stage, pair, delivery, end):
    lead, member = pair
    following = await lead.follow_up(member)
    await lead.steer(member, delivery)
    await (member.fail() if end == "fails" else lead.interrupt(member))
    assert await following.reads() == ["Work", "More"]
    await following.reply("Done")
    assert await following.status() == "succeeded"
    assert await fates(stage) == ["steer.accepted", "steer.undelivered"]


async def test_a_runtime_that_cannot_be_steered_in_mid_answer_says_so(stage):
    runtime = ModelRuntime(stage.model)
    runtime.steerable = False
    lead = await stage.begin(stage.team(stage.expert("a", model=None, runtime=runtime)))
    member = await lead.spawn("a")
    context = (await lead.contexts())[member.thread]
    assert (context["canSteerNextBoundary"], context["canQueueAfterCurrent"]) == (False, True)

    refusal = await lead.steer(member, "next_boundary")
    assert refusal["error"] == "runtime_unsupported"
    assert "after_current" in refusal["message"]
    assert await fates(stage) == []
    assert (await lead.steer(member, "after_current"))["status"] == "accepted"


async def test_only_an_active_run_can_be_steered(stage, pair):
    lead, member = pair
    queued = await lead.follow_up(member)
    assert (await lead.steer(queued, "after_current"))["error"] == "not_started"
    await member.reply("Done")
    assert (await lead.steer(member, "after_current"))["error"] == "too_late"
    await stage.turn.interrupt()
    assert (await (await stage.prompt()).steer(member, "after_current"))["error"] == "too_late"
    assert await fates(stage) == []


async def test_the_user_steers_a_coordinator_that_is_waiting(stage, pair):
    lead, member = pair
    await lead.wait(member)
    await stage.turn.steer(INSTRUCTION, delivery="next_boundary")
    assert (await lead.reads())[-1] == INSTRUCTION
    assert INSTRUCTION not in await member.reads()


async def test_an_interrupt_stops_that_run_and_what_it_delegated_and_no_other(pair):
    lead, member = pair
    helper, sibling = await member.spawn("b"), await lead.spawn("b")
    helpers_next, following = await member.follow_up(helper), await lead.follow_up(member)
    outcome = await lead.interrupt(member, reason="Wrong file")
    assert outcome == {"invocationId": member.id, "status": "interrupted"}
    assert await statuses(member, helper, helpers_next) == [
        "interrupted",
        "interrupted",
        "cancelled",
    ]
    assert await statuses(sibling, following) == ["running", "running"]
    await lead.wait(member)
    assert "Wrong file" in (await lead.result())["completed"][0]["error"]["message"]


async def test_a_queued_run_is_cancelled_and_never_enters_its_thread(pair):
    lead, member = pair
    second, third = await lead.follow_up(member, "Two"), await lead.follow_up(member, "Three")
    assert (await lead.interrupt(second))["status"] == "cancelled"
    await member.reply("Done")
    assert await third.reads() == ["Work", "Done", "Three"]


async def test_a_run_that_has_ended_is_already_terminal(stage, pair):
    lead, member = pair
    await member.reply("Done")
    assert (await lead.interrupt(member))["status"] == "already_terminal"
    await stage.turn.interrupt()
    assert (await (await stage.prompt()).interrupt(member))["status"] == "already_terminal"
    assert await member.status() == "succeeded"


async def test_a_parent_hears_when_the_coordinator_interrupts_its_child(pair):
    lead, member = pair
    helper = await member.spawn("b")
    await member.wait(helper)
    await lead.interrupt(helper)
    assert (await member.result())["completed"][0]["status"] == "interrupted"


async def test_an_interrupt_revokes_the_runs_tickets(stage):
    lead = await stage.begin(stage.team(stage.expert("a", stage.pay)))
    member = await lead.spawn("a")
    await member.reply(call("pay", amount=5))
    [ticket] = await stage.session.list_tickets()
    await lead.interrupt(member)
    with pytest.raises(TicketError, match="revoked"):
        await stage.session.approve(ticket.id)
    assert stage.paid == []
