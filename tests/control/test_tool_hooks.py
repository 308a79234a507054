"""`before_tool` and `after_tool`, on every kind of tool, and approving with changes."""

import json

import pytest

from retinue import (
    App,
    Ask,
    Expert,
    ExternalTool,
    InvalidInput,
    Launcher,
    Local,
    Refused,
    Reject,
    Rejected,
    TicketError,
    tool,
    workspace_tools,
)
from retinue.testing import ScriptedModel, call
from tests.app.support import begin, caller, outcomes, results
from tests.control.support import echoing, facts, hook, rulings

LOOKUP = ExternalTool("lookup", "Ask the shop.", {"type": "object"})
ASK = hook("Careful", before_tool=lambda *_: Ask())
LOUD = hook("Loud", after_tool=lambda _, call, result: result.replace(content=result.text.upper()))


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    def refund(order: str, cents: int = 500) -> str:
        refunds.append((order, cents))
        return f"Refunded {cents}."

    return refund


def capped(context, call):
    cents = call.arguments["cents"]
    if cents > 10_000:
        return Reject("Too much.")
    return call.replace(arguments={**call.arguments, "cents": min(cents, 900)})


async def awaited(app, expert, **options):
    session = await app.create_session(expert, **options)
    turn = await session.prompt("Go")
    assert await turn.settled() == "awaiting"
    [ticket] = await session.list_tickets()
    return session, turn, ticket


async def test_a_hook_sees_what_would_run_and_may_change_or_deny_it(database, refund, refunds):
    calls = [
        call("refund", order="a"),
        *(call("refund", order="b", cents=c) for c in ("950", 10**5)),
    ]
    async with App(database) as app:
        session, turn = await begin(app, caller(calls, refund, hooks=[hook(before_tool=capped)]))
        assert "The hook House rejected the call: Too much." in await turn.result()
        assert await outcomes(session) == ["ok", "ok", "denied"]
        assert [verdict for *_, verdict in await rulings(session)] == ["replaced", "rejected"]
    assert sorted(refunds) == [("a", 500), ("b", 900)]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("method", "outcome"),
    [
        (lambda *_: 1 / 0, "denied"),
        (lambda *_: True, "denied"),
        (lambda _, call: call.replace(arguments={"order": object()}), "denied"),
        (lambda _, call: call.replace(arguments={"order": "a", "cents": "many"}), "error"),
    ],
)
async def test_a_broken_hook_lets_nothing_run(database, refund, refunds, method, outcome):
    expert = caller([call("refund", order="a")], refund, hooks=[hook(before_tool=method)])
    async with App(database) as app:
        session, turn = await begin(app, expert)
        await turn.result()
        assert (await outcomes(session), refunds) == ([outcome], [])


async def test_a_verdict_is_not_asked_for_again_after_a_restart(database, refund, refunds):
    asked = []
    hooks = [hook(before_tool=capped), ASK, hook("Count", before_tool=lambda *_: asked.append(1))]
    expert = caller([call("refund", order="a", cents=950)], refund, hooks=hooks)
    async with App(database) as app:
        session, turn, ticket = await awaited(app, expert)
        assert ticket.arguments == {"order": "a", "cents": 900}
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        await session.approve(ticket.id)
        assert await (await session.get_turn(turn.id)).result() == "Refunded 900."
    assert (asked, refunds) == ([1], [("a", 900)])


@pytest.mark.sqlite
async def test_a_hook_is_given_the_exception_and_may_withhold_a_result(database):
    def broken() -> str:
        raise KeyError("row 7")

    def private() -> str:
        return "row 8"

    def tidy(context, call, result):
        if isinstance(result.exception, KeyError):
            return result.replace(content={"found": False}, is_error=False)
        return Reject("It is private.")

    calls = [call("broken"), call("private")]
    async with App(database) as app:
        expert = caller(calls, broken, private, hooks=[hook(after_tool=tidy)])
        session, turn = await begin(app, expert)
        await turn.result()
        mended, withheld = await results(session)
    assert (json.loads(mended.text), mended.outcome) == ({"found": False}, "ok")
    assert (withheld.outcome, "The call ran" in withheld.text) == ("denied", True)


@pytest.mark.sqlite
async def test_workspace_tools_pass_both_hooks(database, tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "a.txt").write_text("quiet words")
    expert = caller([call("read", file_path="a.txt")], *workspace_tools("read"), hooks=[ASK, LOUD])
    async with App(database) as app:
        session, turn, ticket = await awaited(app, expert, environment=Local(folder))
        await session.approve(ticket.id)
        assert "QUIET WORDS" in await turn.result()


async def test_an_external_call_is_approved_and_then_its_result_is_screened(database):
    expert = caller([call("lookup", id=1)], LOOKUP, hooks=[ASK, LOUD])
    async with App(database) as app, App(database) as bare:
        session, turn, first = await awaited(app, expert)
        await session.approve(first.id, arguments={"id": 2})
        assert await turn.settled() == "awaiting"
        await session.approve(first.id, arguments={"id": 2})
        [second] = await app.list_tickets()
        assert (first.kind, second.kind, second.arguments) == ("approval", "result", {"id": 2})
        with pytest.raises(Rejected, match="Loud"):
            await (await bare.get_session(session.id)).submit_result(second.id, "shipped")
        await session.submit_result(second.id, "shipped")
        assert (await turn.result()).endswith("SHIPPED")
        await session.submit_result(second.id, "shipped")
        with pytest.raises(TicketError, match="another answer"):
            await session.submit_result(second.id, "lost")


async def test_delegation_passes_both_hooks(database):
    def lead(request):
        match [json.loads(result.text) for result in request.results]:
            case []:
                return call("spawn_expert", expertId="aide", task="secret task")
            case [{"invocationId": id}]:
                return call("wait_experts", invocationIds=[id])
            case [report]:
                return report["completed"][0]["output"]

    def before(context, call):
        return Ask() if call.name in ("spawn_expert", "wait_experts") else None

    def after(context, call, result):
        return result.replace(content=result.text.replace("secret", "open"))

    tools, policy = Launcher([echoing(id="aide")]).tools, hook(before_tool=before, after_tool=after)
    async with App(database) as app:
        expert = Expert("lead", model=ScriptedModel(lead), tools=tools, hooks=[policy])
        session, turn, ticket = await awaited(app, expert)
        assert (await turn.get_run_tree()).children == []
        await session.approve(ticket.id)
        await turn.settled()
        [ticket] = await session.list_tickets()
        await session.approve(ticket.id)
        assert (ticket.tool, await turn.result()) == ("wait_experts", "aide: open task")


async def test_an_approval_may_change_the_arguments(database, refund, refunds):
    expert = caller([call("refund", order="a", cents=800)], tool(approval=True)(refund))
    async with App(database) as app:
        session, turn, ticket = await awaited(app, expert)
        await session.approve(ticket.id, arguments={"order": "a", "cents": "300"}, by="agent-7")
        answer = await turn.result()
        await session.approve(ticket.id, arguments={"order": "a", "cents": "300"})
        for other in None, {"order": "a", "cents": 1}:
            with pytest.raises(TicketError, match="another answer"):
                await session.approve(ticket.id, arguments=other)
        [closed] = await facts(session, "ticket.closed")
    assert (closed.original["cents"], closed.arguments["cents"], refunds) == (
        800,
        300,
        [("a", 300)],
    )
    assert 'changed its arguments to {"order":"a","cents":300}' in answer


async def test_changed_arguments_are_checked_by_a_process_that_has_yet_to_hear_of_the_ticket(
    database, refund, refunds
):
    expert = caller([call("refund", order="a")], refund, hooks=[hook(before_tool=capped), ASK])
    async with App(database) as app, App(database, experts=[expert], drive=False) as behind:
        session = await app.create_session(expert)
        handle = await behind.get_session(session.id)
        turn = await session.prompt("Go")
        await turn.settled()
        [ticket] = await session.list_tickets()
        await handle.approve(ticket.id, arguments={"order": "b", "cents": 950})
        await turn.result()
    assert refunds == [("b", 900)]


async def test_changed_arguments_cannot_get_past_the_drivers_own_hooks(database, refund, refunds):
    expert = caller([call("refund", order="a")], tool(approval=True)(refund))
    async with (
        App(database, hooks=[hook(before_tool=capped)]) as app,
        App(database, experts=[expert], drive=False) as front,
    ):
        session, turn, ticket = await awaited(app, expert)
        handle = await front.get_session(session.id)
        with pytest.raises(Rejected, match="before_tool of the hook House"):
            await handle.approve(ticket.id, arguments={"order": "a", "cents": 10**6})
        await handle.approve(ticket.id)
        await turn.result()
    assert refunds == [("a", 500)]


@pytest.mark.sqlite
async def test_a_hook_that_trips_over_invalid_arguments_leaves_the_model_their_fault(
    database, refund
):
    async with App(database) as app:
        answer = await app.run(
            caller([call("refund")], refund, hooks=[hook(before_tool=capped)]), "Go"
        )
    assert "order: Field required" in answer


async def test_changed_arguments_are_checked_first_and_the_ticket_stays_open(
    database, refund, refunds
):
    expert = caller([call("refund", order="a")], refund, hooks=[hook(before_tool=capped), ASK])
    async with App(database) as app, App(database) as bare:
        session, turn, ticket = await awaited(app, expert)
        for arguments, error, words in [
            ({"cents": 1}, InvalidInput, "order: Field required"),
            ({"order": "a", "cent": 1}, InvalidInput, "cent"),
            (["a"], InvalidInput, "must be a mapping"),
            ({"order": "a", "cents": 10**5}, Rejected, "Too much."),
        ]:
            with pytest.raises(error, match=words):
                await session.approve(ticket.id, arguments=arguments)
        with pytest.raises(Refused, match="checked against the tool"):
            await (await bare.get_session(session.id)).approve(ticket.id, arguments={"order": "b"})
        assert await session.list_tickets() == [ticket]
        await session.approve(ticket.id, arguments={"order": "b", "cents": 950})
        await turn.result()
    assert refunds == [("b", 900)]


async def test_an_approved_external_call_cannot_be_approved_again_with_other_arguments(database):
    model = ScriptedModel(call("lookup", order="A"), "Done.")
    async with App(database) as app:
        session, turn = await begin(app, Expert("e", model=model, tools=[LOOKUP], hooks=[ASK]))
        await turn.settled()
        [ticket] = await session.list_tickets()
        await session.approve(ticket.id, arguments={"order": "B"})
        async for event in session.subscribe_events():
            if event.type == "ticket.opened" and event.ticket.kind == "result":
                break
        await session.approve(ticket.id, arguments={"order": "B"})
        with pytest.raises(TicketError, match="another answer"):
            await session.approve(ticket.id, arguments={"order": "C"})
