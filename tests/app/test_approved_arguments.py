"""An approved call runs with the arguments that its ticket showed, or not at all."""

from dataclasses import dataclass
from datetime import date
from itertools import count
from typing import Annotated, Any
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr

from retinue import App, tool, workspace_tools
from retinue.testing import call
from tests.app.support import begin, caller, results

pytestmark = pytest.mark.sqlite

Serial = Annotated[int, Field(default_factory=count(1).__next__)]
Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


async def approve(database, arguments, function, deployed=None):
    """What the ticket showed, and the call's result. `deployed` replaces the tool in between."""
    before, after = (
        caller(call("act", arguments), tool(name="act", approval=True)(each))
        for each in (function, deployed or function)
    )
    async with App(database) as app:
        session, turn = await begin(app, before)
        assert await turn.settled() == "awaiting"
    async with App(database) as app:
        session = await app.resume_session(after, session.id)
        [ticket] = await session.list_tickets()
        await session.approve(ticket.id)
        await (await session.get_turn(turn.id)).result()
        [result] = await results(session)
    return ticket.arguments, result


def refund(order: int, cents: int = 99999) -> str:
    return f"{order!r} {cents!r}"


@pytest.mark.parametrize("written", ['{"order": "7"}', '"{\\"order\\": 7}"'])
async def test_a_ticket_shows_defaults_and_coerced_values(database, written):
    shown, result = await approve(database, written, refund)
    assert (shown, result.text) == ({"order": 7, "cents": 99999}, "7 99999")


async def test_a_default_that_a_deploy_changed_runs_as_it_was_shown(database):
    def deployed(order: int, cents: int = 5) -> str:
        return refund(order, cents)

    _, result = await approve(database, '{"order": 7}', refund, deployed)
    assert result.text == "7 99999"


def with_another_parameter(order: int, cents: int = 99999, notify: bool = True): ...
def with_one_fewer(order: int): ...
def with_another_meaning(order: Cents, cents: int = 99999): ...


@pytest.mark.parametrize("deployed", [with_another_parameter, with_one_fewer, with_another_meaning])
async def test_a_call_that_cannot_run_as_it_was_shown_does_not_run(database, deployed):
    _, result = await approve(database, '{"order": 7}', refund, deployed)
    assert result.outcome == "error" and "did not run" in result.text


class Line(BaseModel):
    price: Cents
    serial: Serial
    waived: bool = Field(True, exclude=True)


class Order(BaseModel):
    lines: list[Line] = Field(validation_alias="Lines")
    tags: set[str] = {"b", "c", "a"}


@pytest.mark.parametrize("form", ["%s", '{"order": %s}'], ids=["flat", "wrapped"])
async def test_factories_and_validators_of_a_nested_model_count_once(database, form):
    def place(order: Order) -> list:
        return [order.lines[0].price, order.lines[0].serial]

    written = form % '{"Lines": [{"price": 3, "free": true}], "dry_run": true}'
    shown, result = await approve(database, written, place)
    serial = shown["Lines"][0]["serial"]
    line = {"price": 300, "serial": serial, "waived": True}
    assert shown == {"Lines": [line], "tags": ["a", "b", "c"]}
    assert result.text == f"[300, {serial}]"


async def test_a_strict_model_runs_with_the_id_that_was_shown(database):
    class Payment(BaseModel, strict=True):
        id: UUID = Field(default_factory=uuid4)

    def pay(payment: Payment) -> str:
        return payment.id.hex

    shown, result = await approve(database, "{}", pay)
    assert result.text == UUID(shown["id"]).hex


async def test_a_value_that_depends_on_the_moment_runs_as_it_was_shown(database):
    days = count(1)

    def resolve(day):
        return f"2030-01-{next(days):02}" if day == "today" else day

    @dataclass
    class Slot:
        day: Annotated[date, BeforeValidator(resolve)]

    def book(slot: Slot, key: Serial, origin: str = Field("Oslo", alias="from")) -> str:
        return f"{slot.day!r} {key} {origin}"

    shown, result = await approve(database, '{"slot": {"day": "today"}, "from": "Rome"}', book)
    assert shown == {"slot": {"day": "2030-01-01"}, "key": shown["key"], "from": "Rome"}
    assert result.text == f"datetime.date(2030, 1, 1) {shown['key']} Rome"


async def test_objects_and_secrets_are_shown_only_as_the_model_wrote_them(database):
    class Account:
        def __init__(self, id):
            self.id = id

    def reset(
        account: Annotated[Any, AfterValidator(Account)],
        new: SecretStr,
        serial: Serial,
        key: Annotated[SecretStr, Field(default_factory=lambda: SecretStr("ours"))],
    ) -> str:
        return f"{account.id} {new.get_secret_value()} {key.get_secret_value()}"

    shown, result = await approve(database, '{"account": "a1", "new": "theirs"}', reset)
    assert shown == {"account": "a1", "new": "theirs", "serial": shown["serial"]}
    assert result.text == "a1 theirs ours"


async def test_a_workspace_tools_ticket_shows_its_defaults(database):
    edit = call("edit", file_path="a", old_string="b", new_string="c")
    tools = workspace_tools("edit", approval=["edit"])
    async with App(database) as app:
        session, turn = await begin(app, caller(edit, *tools))
        assert await turn.settled() == "awaiting"
        [ticket] = await session.list_tickets()
        assert ticket.arguments["replace_all"] is False
        await session.approve(ticket.id)
        assert "No such file" in await turn.result()
