"""Ways in which delegation goes wrong elsewhere, on both database engines."""

import asyncio
import json

import pytest

from retinue import App, Budget, Expert, Limits, Refused, Team, TurnFailed, TurnInterrupted, Usage
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel, call
from tests.delegation.stage import statuses


@pytest.mark.sqlite
async def test_every_slot_comes_back(stage):
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}, max_concurrency=2), runs_per_turn=999)
    for round in range(100):
        member = await lead.spawn("a")
        await member.reply(call("spawn_expert", expertId="b", task="Never waited for"))
        await (member.fail() if round % 4 else lead.interrupt(member))
    runs = [await lead.spawn("a") for _ in range(3)]
    assert await statuses(*runs) == ["running", "running", "queued"]


async def test_children_run_though_their_parents_held_every_slot(stage):
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}, max_concurrency=2))
    parents = [await lead.spawn("a") for _ in range(2)]
    children = [await parent.spawn("b") for parent in parents]
    assert await statuses(*children) == ["queued", "queued"]
    await parents[0].wait(children[0])
    await parents[1].reply("An answer, which the barrier holds")
    assert await statuses(*children) == ["running", "running"]


async def test_a_grandchild_is_approved_after_a_restart(stage):
    lead = await stage.begin(stage.team("a", stage.expert("b", stage.pay), spawn={"a": ["b"]}))
    child = await lead.spawn("a")
    grandchild = await child.spawn("b")
    await lead.wait(child)
    await child.wait(grandchild)
    await grandchild.reply(call("pay", amount=5))
    assert await stage.turn.settled() == "awaiting"

    await stage.restart()
    [ticket] = await stage.session.list_tickets()
    assert (ticket.run_id, ticket.thread_id) == (grandchild.id, grandchild.thread)
    await stage.session.approve(ticket.id)
    for run in grandchild, child, lead:
        await run.reply("Done")
    assert (await stage.turn.result(), stage.paid) == ("Done", [5])


async def test_an_approval_from_another_process_does_not_wait_for_a_busy_sibling(stage):
    lead = await stage.begin(stage.team(stage.expert("a", stage.pay), "b"))
    member, sibling = await lead.spawn("a"), await lead.spawn("b")
    await lead.wait(member, sibling)
    await member.reply(call("pay", amount=5))
    async with stage.bystander() as app:
        [ticket] = await app.list_tickets()
        await (await app.get_session(ticket.session_id)).approve(ticket.id)
    await member.request()
    assert stage.paid == [5]


async def test_a_child_remembers_its_history_after_a_restart(stage):
    lead = await stage.begin()
    member = await lead.spawn("a", "Remember 7")
    await lead.wait(member)
    await member.reply("Noted")
    await lead.reply("Done")
    await stage.restart()
    again = await (await stage.prompt()).follow_up(member, "What was it?")
    assert await again.reads() == ["Remember 7", "Noted", "What was it?"]


async def test_after_an_interrupt_no_member_starts_another_call(stage):
    began, cancelled = asyncio.Event(), asyncio.Event()

    async def slow() -> None:
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    lead = await stage.begin(stage.team(stage.expert("a", slow, stage.pay), max_concurrency=2))
    awaiting, in_a_tool, in_a_step, queued = runs = [await lead.spawn("a") for _ in range(4)]
    await awaiting.reply(call("pay", amount=5))
    await stage.session.approve((await stage.session.list_tickets())[0].id)
    await in_a_tool.reply(call("slow"))
    await asyncio.gather(began.wait(), in_a_step.request())
    assert await statuses(awaiting, queued) == ["ready", "queued"]
    requests = len(stage.model.requests)

    await stage.turn.interrupt()
    with pytest.raises(TurnInterrupted):
        await stage.turn.result()
    assert await statuses(*runs) == ["interrupted"] * 3 + ["cancelled"]
    await cancelled.wait()
    await stage.app.aclose()
    assert (len(stage.model.requests), stage.paid) == (requests, [])


@pytest.mark.parametrize("delivery", ["next_boundary", "after_current"])
@pytest.mark.parametrize("first", ["steer", "answer"])
async def test_a_steer_that_races_a_members_end_is_delivered_or_refused(stage, delivery, first):
    lead = await stage.begin()
    member = await lead.spawn("a")
    await member.request()
    if first == "steer":
        assert (await lead.steer(member, delivery, "Wait"))["status"] == "accepted"
        await member.reply("Done")
        assert await member.reads() == ["Work", "Done", "Wait"]
    else:
        await member.reply("Done")
        assert (await lead.steer(member, delivery))["error"] == "too_late"


@pytest.mark.parametrize("first", ["steer", "answer"])
async def test_a_users_steer_that_races_the_end_is_never_accepted_and_dropped(
    database, first, monkeypatch
):
    """The second one arrives while the first one's commit is on its way to the database."""
    asked, may_answer, answered, committing, may_commit = (asyncio.Event() for _ in range(5))

    async def reply(request):
        asked.set()
        await may_answer.wait()
        answered.set()
        return request.prompt

    async def held(*arguments, **options):
        committing.set()
        await may_commit.wait()
        await append(*arguments, **options)

    async with App(database) as app:
        session = await app.create_session(Expert("echo", model=ScriptedModel(reply)))
        turn = await session.prompt("Unsteered")
        await asked.wait()
        append = wiring_of(app).store.append
        monkeypatch.setattr(wiring_of(app).store, "append", held)
        if first == "answer":
            may_answer.set()
            await committing.wait()
        steering = asyncio.create_task(turn.steer("Steered", delivery="next_boundary"))
        await committing.wait()
        may_answer.set()
        await answered.wait()
        for _ in range(100):  # The second one gets as far as it can.
            await asyncio.sleep(0)
        may_commit.set()
        if first == "steer":
            await steering
            assert await turn.result() == "Steered"
        else:
            with pytest.raises(Refused) as refusal:
                await steering
            assert (refusal.value.code, await turn.result()) == ("too_late", "Unsteered")


def runaway(usage=None):
    """A team that spawns until it reads a refusal, and then answers with that refusal's code."""

    def reply(request):
        results = [json.loads(m.text) for m in request.messages if m.role == "tool"]
        refused = (result["error"] for result in results if "error" in result)
        return next(refused, None) or call("spawn_expert", expertId="again", task="Delegate")

    model = ScriptedModel(reply, usage=usage or Usage())
    members = [Expert("again", model=model)]
    return Team("team", Expert("lead", model=model), members, spawn={"again": ["again"]})


def levels(root):
    rows = [[root]]
    while below := [child for node in rows[-1] for child in node.children]:
        rows.append(below)
    return rows


async def test_the_depth_and_run_limits_stop_a_model_that_spawns_without_end(database):
    async with App(database, limits=Limits(runs_per_turn=40)) as app:
        session = await app.create_session(runaway())
        turn = await session.prompt("Go")
        assert await turn.result() == "run_limit"
        sizes = [len(level) for level in levels(await turn.get_run_tree())]
        assert len(sizes) <= 4
        assert sum(sizes) == 40


async def test_the_budget_stops_a_model_that_spawns_without_end(database):
    async with App(database) as app:
        team = runaway(Usage(input_tokens=100))
        session = await app.create_session(team, budget=Budget(tokens=2000))
        turn = await session.prompt("Go")
        with pytest.raises(TurnFailed) as failed:
            await turn.result()
        assert failed.value.code == "budget_reached"
        assert 2000 <= (await turn.usage()).total_tokens <= 2000 + 4 * 100  # those in flight
        assert all(n.status.ended for level in levels(await turn.get_run_tree()) for n in level)


async def test_the_usage_of_three_levels_is_the_exact_sum(database):
    def expert(id, below, tokens):
        spawns = [call("spawn_expert", expertId=below, task="Work")] * 2
        script = (spawns, "Early", "Final") if below else ("Final",)
        return Expert(id, model=ScriptedModel(*script, usage=Usage(tokens, 2 * tokens)))

    members = [expert("mid", "leaf", 100), expert("leaf", None, 10_000)]
    team = Team("team", expert("lead", "mid", 1), members, spawn={"mid": ["leaf"]})
    async with App(database) as app:
        session = await app.create_session(team)
        turn = await session.prompt("Go")
        usage = await turn.usage()
        assert (usage.requests, usage.input_tokens, usage.output_tokens) == (13, 40_603, 81_206)
        assert await session.get_usage() == usage
        own = [[n.usage.input_tokens for n in level] for level in levels(await turn.get_run_tree())]
        assert own == [[3], [300] * 2, [10_000] * 4]
    async with App(database, drive=False) as app:
        assert await (await (await app.get_session(session.id)).get_turn(turn.id)).usage() == usage
