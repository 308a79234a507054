import asyncio
from functools import partial, wraps

import pytest

from retinue import App, ExternalTool, Image, TicketError, ToolContext, tool
from retinue.testing import ManualClock, call
from tests.app.support import begin, caller, outcomes, results, stored

LOCATE = ExternalTool(
    "locate", "Ask the phone.", {"type": "object", "properties": {"within": {"type": "integer"}}}
)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def book(ran):
    def book(city: str, nights: int = 1) -> str:
        ran.append(city)
        return f"{city} x{nights}"

    return book


async def awaiting(app, expert):
    session, turn = await begin(app, expert)
    assert await turn.settled() == await session.get_status() == "awaiting"
    return session, turn, await session.list_tickets()


async def refused(app, answering):
    before = await stored(app)
    with pytest.raises(TicketError) as refusal:
        await answering
    assert await stored(app) == before
    return refusal.value.code


async def test_of_three_calls_the_two_that_need_no_approval_run_once(database, book, ran):
    def only_rome(context: ToolContext, arguments):
        return arguments["city"] == "Rome"

    calls = [call("book", city=city) for city in ("Oslo", "Rome", "Bern")]
    expert = caller(calls, tool(approval=only_rome)(book))
    async with App(database) as app:
        session, turn, [ticket] = await awaiting(app, expert)
        assert (ticket.kind, ticket.tool, ticket.deadline) == ("approval", "book", None)
        assert (ticket.arguments, ticket.run_id) == ({"city": "Rome", "nights": 1}, turn.id)
        assert sorted(ran) == ["Bern", "Oslo"]
    async with App(database) as app:
        session = await app.resume_session(expert, session.id)
        (await session.list_tickets())[0].arguments["city"] = "Changed by the caller"
        await session.approve(ticket.id, by="ops")
        assert await (await session.get_turn(turn.id)).result() == "Oslo x1|Rome x1|Bern x1"
        assert [e.by for e in await session.list_events() if e.type == "ticket.closed"] == ["ops"]
    assert sorted(ran) == ["Bern", "Oslo", "Rome"]


async def test_a_denied_call_never_runs_and_the_model_reads_why(database, book, ran):
    async with App(database) as app:
        expert = caller(call("book", city="Rome"), tool(approval=True)(book))
        session, turn, [ticket] = await awaiting(app, expert)
        await session.deny(ticket.id, "Too dear")
        assert "Too dear" in await turn.result()
        await session.deny(ticket.id, "Too dear")
        assert await refused(app, session.approve(ticket.id)) == "ticket_answered"
        assert (await outcomes(session), ran) == (["denied"], [])


async def test_of_opposite_answers_at_once_one_verdict_stands(database, book, ran):
    async with App(database) as app, App(database) as other:
        expert = caller(call("book", city="Rome"), tool(approval=True)(book))
        session, turn, [ticket] = await awaiting(app, expert)
        far = await other.get_session(session.id)
        answers = [session.approve(ticket.id), far.deny(ticket.id), far.approve(ticket.id)]
        errors = await asyncio.gather(*answers, return_exceptions=True)
        await turn.result()
        assert ([error is None for error in errors], ran) in [
            ([True, False, True], ["Rome"]),
            ([False, True, False], []),
        ]


async def test_interrupting_revokes_a_ticket(database, book, ran):
    async with App(database) as app:
        expert = caller(call("book", city="Rome"), tool(approval=True)(book))
        session, turn, [ticket] = await awaiting(app, expert)
        await turn.interrupt()
        assert await session.list_tickets() == await app.list_tickets() == []
        assert await refused(app, session.approve(ticket.id)) == "ticket_revoked"
        assert (await outcomes(session), ran) == (["cancelled"], [])


async def test_an_expired_approval_is_denied_even_before_a_driver_notices(database, book, ran):
    clock = ManualClock()
    expert = caller(call("book", city="Rome"), tool(approval=True, approval_timeout=60)(book))
    async with App(database, clock=clock) as app:
        session, turn, [ticket] = await awaiting(app, expert)
        assert ticket.deadline == clock.now() + 60
    async with App(database, clock=clock) as app:
        session = await app.get_session(session.id)
        clock.advance(59)
        assert await session.list_tickets() == [ticket]
        clock.advance(1)
        assert await session.list_tickets() == await app.list_tickets() == []
        assert await refused(app, session.approve(ticket.id)) == "ticket_expired"
        await app.resume_session(expert, session.id)
        assert await (await session.get_turn(turn.id)).settled() == "succeeded"
        assert (await outcomes(session), ran) == (["denied"], [])


async def test_a_ticket_of_another_session_or_kind_is_refused(database, book, ran):
    expert = caller([call("book", city="Rome"), call("locate")], tool(approval=True)(book), LOCATE)
    async with App(database) as app:
        session, _, [approval, result] = await awaiting(app, expert)
        stranger, _, _ = await awaiting(app, expert)
        assert await refused(app, stranger.approve(approval.id)) == "ticket_not_found"
        assert await refused(app, session.approve(result.id)) == "ticket_wrong_kind"
        assert await refused(app, session.submit_result(approval.id, "x")) == "ticket_wrong_kind"
    assert ran == []


async def test_an_external_tool_gets_its_result_from_outside(database):
    calls = [call("locate", within=5), call("locate"), call("locate", within="far")]
    async with App(database) as app:
        session, turn, [first, second] = await awaiting(app, caller(calls, LOCATE))
        assert (first.kind, first.arguments) == ("result", {"within": 5})
        await session.submit_result(second.id, "No signal", is_error=True)
        assert await turn.settled() == "awaiting"
        await session.submit_result(first.id, "Rome")
        assert (await turn.result()).startswith("Rome|No signal|Invalid arguments. $.within")
        assert [result.is_error for result in await results(session)] == [False, True, True]
        await session.submit_result(first.id, "Rome")
        assert await refused(app, session.submit_result(first.id, "Oslo")) == "ticket_answered"


async def test_a_broken_approval_rule_lets_nothing_run(database, book, ran):
    expert = caller(call("book", city="Rome"), tool(approval=lambda *_: 1 / 0)(book))
    async with App(database) as app:
        assert "did not run. ZeroDivisionError" in await app.run(expert, "Go")
    assert ran == []


async def test_a_number_too_large_for_a_ticket_is_an_error_result(database, book, ran):
    expert = caller(call("book", city="Rome", nights=10**30), tool(approval=True)(book))
    async with App(database) as app:
        assert "64 bits" in await app.run(expert, "Go")
    assert ran == []


def logged(function):
    return wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize(
    "rewrap",
    [tool(timeout=5), logged, lambda book: tool(logged(partial(book, nights=1)))],
    ids=["policy", "decorator", "partial"],
)
async def test_a_tool_that_is_wrapped_again_still_needs_its_approval(database, book, ran, rewrap):
    expert = caller(call("book", city="Rome"), rewrap(tool(approval=True)(book)))
    async with App(database) as app:
        session, turn = await begin(app, expert)
        assert (await turn.settled(), ran) == ("awaiting", [])
        [ticket] = await session.list_tickets()
        await session.approve(ticket.id)
        assert (await turn.settled(), ran) == ("succeeded", ["Rome"])


async def test_a_result_may_be_whatever_a_tool_may_return(database):
    image = Image(b"map", "image/png")
    given = [{"city": "Köln", "map": image}, 0, None, [], ["a", "b"]]
    async with App(database) as app:
        session, turn, tickets = await awaiting(app, caller([call("locate")] * len(given), LOCATE))
        for ticket, result in [*zip(tickets, given, strict=True)] * 2:
            await session.submit_result(ticket.id, result)
        assert await turn.result() == '{"city": "Köln", "map": "[attachment 1]"}|0|null|[]|a\n\nb'
        assert (await results(session))[0].content[1] == image
