"""What goes into a tool and comes out of it, as models and programs really write it."""

import asyncio
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from types import MappingProxyType

import pytest
from pydantic import BaseModel

import retinue
from retinue import App, DefinitionError, ExternalTool, Image, ToolContext, TurnFailed, tool
from retinue.testing import call
from tests.app.support import begin, caller, results

pytestmark = pytest.mark.sqlite


async def results_of(database, calls, *tools):
    async with App(database) as app:
        session, turn = await begin(app, caller(calls, *tools))
        await turn.result()
        return await results(session)


class Step(BaseModel):
    name: str
    after: list["Step"] | None = None


async def test_json_in_a_string_is_decoded_only_where_a_string_will_not_do(database):
    def plan(steps: list[Step], note: str | list[int] = "", anything=None) -> list:
        return [steps[0].after[0].name, note, anything]

    steps = [{"name": "a", "after": [{"name": "[1]"}]}]
    nested = json.dumps([json.dumps({"name": "a", "after": json.dumps([{"name": "[1]"}])})])
    rest = {"note": "[2]", "anything": "{}"}
    calls = [
        call("plan", json.dumps(json.dumps({"steps": steps, **rest}))),
        call("plan", steps=nested, **rest),
        call("plan", steps="[not json"),
        call("plan", steps="[" * 100 + "]" * 100),
        call("plan", steps="[" * 100_000),
    ]
    whole, inner, broken, *deep = await results_of(database, calls, plan)
    assert whole.text == inner.text == '["[1]", "[2]", "{}"]'
    assert "steps: Input should be a valid array" in broken.text
    assert all("nest deeper than 64" in result.text for result in deep)


async def test_an_external_tools_ticket_holds_the_decoded_arguments(database):
    pick = ExternalTool("pick", "", {"type": "object", "properties": {"of": {"type": "array"}}})
    async with App(database) as app:
        session, turn = await begin(app, caller(call("pick", of="[1, 2]"), pick))
        await turn.settled()
        assert [ticket.arguments for ticket in await session.list_tickets()] == [{"of": [1, 2]}]


async def test_a_partial_takes_its_functions_name(database):
    async def greet(greeting: str, name: str, mark: str) -> str:
        return f"{greeting} {name}{mark}"

    bound = partial(partial(greet, "Hi"), mark="!")
    [result] = await results_of(database, call("greet", name="you"), bound)
    assert result.text == "Hi you!"


@pytest.mark.parametrize(
    "annotation",
    [
        "ToolContext[Pool]",
        "'ToolContext[db.Pool | None]'",
        f"{retinue.__name__}.ToolContext[Pool]",
        "unimported.ToolContext",
        ToolContext["Pool"],
    ],
    ids=str,
)
async def test_a_context_may_name_types_that_only_a_type_checker_imports(database, annotation):
    def where(context, table: "str") -> str:
        return f"{context.call_id[:4]} {table}"

    where.__annotations__ |= {"context": annotation, "return": "Unimported"}
    [result] = await results_of(database, call("where", table="orders"), where)
    assert result.text == "call orders"


async def test_a_type_that_the_model_must_see_has_to_be_imported(database):
    def count(table) -> None: ...

    count.__annotations__["table"] = "Table"
    with pytest.raises(DefinitionError, match="'Table' is not defined"):
        await results_of(database, [], count)


class Customer:
    pass


class Money:
    def __str__(self):
        return "3 EUR"


async def test_rows_reach_the_model_as_data_and_an_address_never_does(database):
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        rows, joined = (db.execute(f"select 1 id, 2 {name}").fetchall() for name in ("n", "id"))
    shown = [
        (rows, '[{"id": 1, "n": 2}]'),
        (joined, '[[["id", 1], ["id", 2]]]'),
        (MappingProxyType({"a": Money()}), '{"a": "3 EUR"}'),
        ({"a": rows[0]}.values(), '[{"id": 1, "n": 2}]'),
        (memoryview(b"ab"), "[97, 98]"),
    ]
    values = [*(value for value, _ in shown), {"who": [Customer()]}]

    def give(n: int):
        return values[n]

    *good, bad = await results_of(database, [call("give", n=n) for n in range(len(values))], give)
    assert [result.text for result in good] == [text for _, text in shown]
    assert bad.outcome == "error" and "The tool ran" in bad.text and "Customer" in bad.text


async def test_an_image_inside_a_returned_value_stays_an_image(database):
    first, second = Image(b"1", "image/png"), Image(b"2", "image/png")

    def shoot():
        return [first, {"title": "Home", "shots": [second]}]

    [result] = await results_of(database, call("shoot"), shoot)
    assert result.content[::2] == (first, second)
    assert result.text == '{"title": "Home", "shots": ["[attachment 2]"]}'


MASKED = {
    "postgresql://app:hunter2@db:5432/shop": "postgresql://app:[secret]@db:5432/shop",
    "'redis://:p@ss/w0rd@cache/0'": "'redis://:[secret]@cache/0'",
    "amqp://me@corp:a/b#c@mq, ask a@b.example": "amqp://me@corp:[secret]@mq, ask a@b.example",
    "host=db password='a b' user=app": "host=db password=[secret] user=app",
    "Server=db;Pwd=hunter2;Uid=app": "Server=db;Pwd=[secret];Uid=app",
    "https://api/?key=tok%2Fstored&page=2": "https://api/?key=[secret]&page=2",
    "http://host:8080/@me": "http://host:8080/@me",
    "http://[::1]:80/a@b ssh://git@host:22/x": "http://[::1]:80/a@b ssh://git@host:22/x",
}


@pytest.mark.parametrize("where", ["tool", "approval", "instructions"])
async def test_an_exceptions_text_loses_its_passwords_and_nothing_else(database, where):
    def fail(*_):
        raise OSError("\n".join(MASKED))

    connect = tool(name="connect", approval=where == "approval" and fail)(lambda: fail())
    expert = caller(call("connect"), connect, instructions=fail if where == "instructions" else "")
    async with App(database) as app:
        await app.credentials.add("api", "tok/stored")
        try:
            told = await app.run(expert, "Go")
        except TurnFailed as failed:
            told = str(failed)
    assert "OSError: " + "\n".join(MASKED.values()) in told


async def test_the_tools_on_offer_stay_the_same_when_an_output_grows_long(database):
    def dump() -> str:
        return "x" * 100_000

    expert = caller(call("dump"), dump)
    async with App(database) as app:
        assert "read_output(" in await app.run(expert, "Go")
    assert [request.tools for request in expert.model.requests] == [["dump", "read_output"]] * 2


async def test_a_tool_that_fills_the_default_thread_pool_delays_no_other_session(database):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    reached, release = asyncio.Event(), threading.Event()

    async def hog() -> None:
        reached.set()
        await asyncio.to_thread(release.wait)

    async with App(database) as app:
        _, turn = await begin(app, caller(call("hog"), hog))
        await reached.wait()
        try:
            async with asyncio.timeout(20):  # A new expert, a credential and a blob need threads.
                await app.credentials.add("api", "secret")
                assert await app.run(caller([]), "x" * 50_000)
        finally:
            release.set()
        await turn.result()
