import json
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, field_validator

from retinue import App, DefinitionError, Expert, Team, TurnFailed
from retinue.testing import ScriptedModel, call


class Trip(BaseModel):
    city: str
    start: date

    @field_validator("city")
    @classmethod
    def known(cls, city):
        return {"Oslo": city}[city]


GOOD = '{"city": "Oslo", "start": "2027-05-17"}'
TRIP = Trip(city="Oslo", start=date(2027, 5, 17))


@pytest.mark.parametrize("answer", [GOOD, f"Here it is:\r\n```JSON\r\n{GOOD}\r\n```\r\nEnjoy."])
async def test_the_result_is_an_instance_in_any_process(database, answer):
    model = ScriptedModel(answer, record=True)
    expert = Expert("a", model=model, output_type=Trip)
    async with App(database) as app:
        session = await app.create_session(expert)
        turn = await session.prompt("Plan.")
        assert await turn.result() == TRIP
    assert '"required": ["city", "start"]' in model.requests[0].instructions
    async with App(database) as app:
        bare = await app.get_session(session.id)
        assert await (await bare.get_turn(turn.id)).result() == json.loads(GOOD)
        session = await app.resume_session(expert, session.id)
        assert await (await session.get_turn(turn.id)).result() == TRIP


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("Oslo, in May.", "not JSON"),
        ("", "not JSON"),
        ('{"city": "Oslo"}', "start: Field required"),
        ('{"city": "Atlantis", "start": "2027-05-17"}', "KeyError"),
        ("[" * 100 + "]" * 100, "nests deeper"),
        ("[" * 100_000, "RecursionError"),
    ],
    ids=lambda value: value[:12],
)
async def test_an_invalid_answer_goes_back_with_the_reason(database, bad, reason):
    model = ScriptedModel(bad, GOOD, record=True)
    async with App(database) as app:
        assert await app.run(Expert("a", model=model, output_type=Trip), "Plan.") == TRIP
    assert reason in model.requests[1].prompt


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("kind", "answer", "result"),
    [
        (Literal["yes", "no"], "no\n", "no"),
        (Literal["yes", "no"], '"no"', "no"),
        (Literal["only"], "only", "only"),
        (Literal["1", "2"], "2", "2"),
        (Literal["1", 1], "1", 1),
    ],
)
async def test_a_choice_of_words_needs_no_quotes(database, kind, answer, result):
    async with App(database, model=ScriptedModel(answer)) as app:
        assert await app.run(Expert("a", output_type=kind), "Well?") == result


@pytest.mark.sqlite
async def test_an_answer_that_no_longer_fits_the_type_is_plain_json(database, caplog):
    class Priced(Trip):
        cents: int

    async with App(database, model=ScriptedModel(GOOD)) as app:
        session = await app.create_session(Expert("a", output_type=Trip))
        turn = await session.prompt("Plan.")
        await turn.result()
        session = await app.resume_session(Expert("a", output_type=Priced), session.id)
        assert await (await session.get_turn(turn.id)).result() == json.loads(GOOD)
    assert "cents: Field required" in caplog.text


async def test_it_goes_back_twice_at_most(database):
    model = ScriptedModel("1", "2", "3", "4", "5", "[6]")
    async with App(database) as app:
        session = await app.create_session(Expert("a", model=model, output_type=list[int]))
        with pytest.raises(TurnFailed, match="valid array") as failure:
            await (await session.prompt("A list.")).result()
        assert failure.value.code == "invalid_output"
        assert await (await session.prompt("Again.")).result() == [6]


async def test_a_members_output_reaches_its_parent_as_json(database):
    def wait(request):
        return call(
            "wait_experts", invocationIds=[json.loads(request.results[0].text)["invocationId"]]
        )

    spawn = call("spawn_expert", expertId="m", task="Count.")
    lead = Expert("lead", model=ScriptedModel(spawn, wait, lambda request: request.results[0].text))
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    member = Expert("m", model=ScriptedModel('{"n": "3"}', '{"n": 3}'), output_schema=schema)
    async with App(database) as app:
        report = json.loads(await app.run(Team("t", lead, [member]), "Go."))
    assert report["completed"][0]["output"] == {"n": 3}


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "given",
    [
        {"output_type": type("Opaque", (), {})},
        {"output_schema": {"type": "nothing"}},
        {"output_schema": "object"},
        {"output_type": int, "output_schema": {}},
    ],
)
async def test_a_structure_that_cannot_be_checked_is_refused(database, given):
    async with App(database, model=ScriptedModel()) as app:
        with pytest.raises(DefinitionError, match="output_"):
            await app.create_session(Expert("a", **given))
