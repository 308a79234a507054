"""What the session shows of its members: history, output, tickets, usage and the run tree."""

import asyncio
from contextlib import aclosing

import pytest

from retinue import NotFound, Scope
from retinue.testing import ScriptedModel, call

pytestmark = pytest.mark.sqlite


@pytest.fixture
async def runs(stage):
    """An ended turn in which `a` had two threads, the first with two runs, and `b` one."""
    lead = await stage.begin(stage.team(spawn={"a": ["b"]}))
    first, other = await lead.spawn("a", "Task 1"), await lead.spawn("a", "Task 3")
    second = await lead.follow_up(first, "Task 2")
    helper = await other.spawn("b", "Task 4")
    await lead.wait(first, second, other)
    await other.wait(helper)
    runs = {"1": first, "2": second, "4": helper, "3": other, "0": lead}
    for number, run in runs.items():
        await run.reply(f"Answer {number}")
    return runs


def scope_of(name, runs):
    return {
        "default": None,
        "root": Scope.root(),
        "all": Scope.all(),
        "expert": Scope.expert("a"),
        "thread": Scope.thread(runs["1"].thread),
        "run": Scope.run(runs["2"].id),
    }[name]


@pytest.mark.parametrize(
    ("scope", "threads"),
    [
        ("default", [("lead", "0")]),
        ("root", [("lead", "0")]),
        ("all", [("lead", "0"), ("a", "12"), ("a", "3"), ("b", "4")]),
        ("expert", [("a", "12"), ("a", "3")]),
        ("thread", [("a", "12")]),
        ("run", [("a", "2")]),
    ],
)
async def test_each_scope_of_history_and_of_output(stage, runs, scope, threads):
    scope = scope_of(scope, runs)
    histories = await stage.session.get_message_history(scope)
    for history, (expert, numbers) in zip(histories, threads, strict=True):
        assert (history.expert_id, history.thread_id) == (expert, runs[numbers[0]].thread)
        answers = [m.text for m in history.messages if m.role == "assistant" and m.text]
        assert answers == [f"Answer {number}" for number in numbers]
        tasks = [m.text for m in history.messages if m.role == "user"]
        assert tasks == ["Go" if number == "0" else f"Task {number}" for number in numbers]

    items = [item async for item in stage.turn.subscribe_output(scope)]
    said = {(i.expert_id, i.thread_id, i.run_id, i.value) for i in items if i.channel == "message"}
    assert said == {
        (expert, runs[number].thread, runs[number].id, f"Answer {number}")
        for expert, numbers in threads
        for number in numbers
    }


async def test_a_scope_that_names_nothing(stage, runs):
    assert await stage.session.get_message_history(Scope.expert("c")) == []
    for scope in Scope.thread(runs["1"].id), Scope.run(runs["1"].thread):
        with pytest.raises(NotFound):
            await stage.session.get_message_history(scope)


async def test_the_run_tree_is_the_same_after_a_restart(stage, runs):
    root = await stage.turn.get_run_tree()
    first, other, second = root.children
    [helper] = other.children
    nodes = root, first, second, other, helper
    assert [node.id for node in nodes] == [runs[number].id for number in "01234"]
    assert [node.expert_id for node in nodes] == ["lead", "a", "a", "a", "b"]
    owners = [None, root.thread_id, root.thread_id, root.thread_id, other.thread_id]
    assert [node.owner_thread_id for node in nodes] == owners
    assert root.lane_id is None
    assert first.lane_id == second.lane_id != other.lane_id
    assert [node.usage.requests for node in nodes] == [5, 1, 1, 3, 1]
    await stage.restart()
    assert await stage.turn.get_run_tree() == root


async def until(items, wanted):
    seen = []
    async with asyncio.timeout(60):
        async for item in items:
            seen.append(item)
            if wanted(item):
                return seen
    raise AssertionError(f"The output ended after {seen}.")


async def test_a_members_words_and_status_show_as_they_happen(stage):
    go_on = asyncio.Event()

    async def speak(_):
        await go_on.wait()
        return "One word at a time " * 1000

    member = stage.expert("a", model=ScriptedModel(speak, delay=0.001))
    lead = await stage.begin(stage.team(member))
    async with aclosing(stage.turn.subscribe_output(Scope.expert("a"))) as items:
        member = await lead.spawn("a")
        statuses = await until(items, lambda item: item.value == "running")
        assert [item.value for item in statuses] == ["queued", "running"]
        go_on.set()
        [item] = await until(items, lambda item: item.delta)
        assert (item.channel, item.run_id, item.delta[:3]) == ("message", member.id, "One")
        await lead.interrupt(member)
        ending = await until(items, lambda item: item.value == "interrupted")
        assert [item.channel for item in ending[-2:]] == ["reset", "run"]


async def test_a_members_ticket_shows_in_every_scope_and_in_the_inbox(stage):
    lead = await stage.begin(stage.team(stage.expert("a", stage.pay)))
    member = await lead.spawn("a")
    await member.reply(call("pay", amount=5))
    [ticket] = await stage.session.list_tickets()
    assert (ticket.expert_id, ticket.run_id, ticket.arguments) == ("a", member.id, {"amount": 5})
    assert list(await stage.app.list_tickets()) == [ticket]
    for scope in Scope.root(), Scope.all(), Scope.expert("b"), Scope.run(lead.id):
        async with aclosing(stage.turn.subscribe_output(scope)) as items:
            assert (await until(items, lambda item: item.channel == "ticket"))[-1].value == ticket


async def test_members_usage_counts_while_the_turn_goes_on_and_in_their_own_turn(stage):
    lead = await stage.begin()
    member, first = await lead.spawn("a"), stage.turn
    await member.reply("Done")
    assert (await first.get_usage()).requests == (await stage.session.get_usage()).requests == 2
    await lead.wait(member)
    await lead.reply("Done")
    await (await (await stage.prompt()).follow_up(member)).reply("Done again")
    assert (await first.usage()).requests == 4
    assert (await stage.turn.get_usage()).requests == 2
    assert (await stage.session.get_usage()).requests == 6


async def test_a_branch_cannot_reach_the_sources_members(stage, runs):
    member, source = runs["1"], stage.session
    before = await source.list_events()
    stage.session, stage.events = await source.branch(), []
    lead = await stage.prompt()
    assert any(member.thread in text for text in await lead.reads())  # It knows the ids.

    assert await lead.contexts() == {}
    refusals = [
        await lead.call("continue_expert", contextId=member.thread, task="x"),
        await lead.steer(member, "after_current"),
        await lead.interrupt(member),
        await lead.call("wait_experts", invocationIds=[member.id]),
    ]
    codes = ["unknown_context", "unknown_invocation", "unknown_invocation", "not_authorized"]
    assert [refusal["error"] for refusal in refusals] == codes
    assert len(await stage.session.get_message_history(Scope.all())) == 1
    assert await (await lead.spawn("a", "Afresh")).reads() == ["Afresh"]
    assert await source.list_events() == before
