import base64
import json

import pytest

from retinue import App, Limits

pytestmark = pytest.mark.sqlite

DATA = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(300)).decode()
IMAGE = {"type": "image", "data": DATA, "mimeType": "image/png"}
LONG = "word " * 50


def result(structured, *content):
    blocks = [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]
    more = {} if structured is None else {"structuredContent": structured}
    return {"result": {"content": blocks, **more}}


async def test_nothing_in_a_result_is_said_twice_and_nothing_is_lost(app, attach, gateway):
    cases = [
        (result({"content": "marker"}, "marker"), "marker"),
        (result({"content": [IMAGE]}, IMAGE), ""),
        (result({"result": 26.2}, "26.2"), "26.2"),
        (result({"result": ["a", ["b"]]}, "a", "b"), "a b"),
        (result({"rows": [{"n": 1}]}, '[{"n":1}]'), '[{"n":1}]'),
        (result({"a": 1, "b": 2}, "Found:", '{"b":2,"a":1}'), 'Found: {"b":2,"a":1}'),
        (result({"png": DATA, "width": 3}, IMAGE), '{"png": "[given above]", "width": 3}'),
        (result({"body": LONG, "n": 1}, LONG), LONG + '{"body": "[given above]", "n": 1}'),
        (result({"result": [1, 2]}, "Two rows."), 'Two rows. {"result": [1, 2]}'),
        (result({"result": []}), '{"result": []}'),
    ]
    caller = await attach(app, gateway.server())
    results = await caller.make(*(gateway.act(answer) for answer, _ in cases))
    texts = [" ".join(getattr(part, "text", "") for part in each.content) for each in results]
    assert [text.split() for text in texts] == [text.split() for _, text in cases]


async def test_a_result_that_breaks_its_schema_is_shown_as_one_that_ran(app, attach, gateway):
    gateway.tool["outputSchema"] = {"type": "object", "properties": {"id": {"type": "integer"}}}
    caller = await attach(app, gateway.server())
    fits, misfit, plain = await caller.make(
        gateway.act(result({"id": 7})),
        gateway.act(result({"id": "seven"}, "Booked.")),
        gateway.act(result(None, "Booked.")),
    )
    assert (fits.outcome, json.loads(fits.text)) == ("ok", {"id": 7})
    assert misfit.outcome == "error"
    assert all(part in misfit.text for part in ("The call ran", "$.id", "Booked."))
    assert (plain.outcome, plain.text) == ("ok", "Booked.")

    gateway.tool["outputSchema"]["properties"]["id"] = {"$ref": "#/$defs/gone"}
    assert (await caller.make(gateway.act(result({"id": 7}))))[0].outcome == "ok"


async def test_a_servers_instructions_come_with_its_tools(database, attach, gateway):
    gateway.instructions = "Look before you act. " + "é" * 99
    async with App(database, limits=Limits(added_instructions_bytes=24)) as app:
        caller = await attach(app, gateway.server())
        await caller.make()
        assert caller.instructions.endswith(
            "server t says this about its own tools:\nLook before you act. é"
        )
        caller = await attach(app, gateway.server(without=["act"]))
        await caller.make()
        assert "Look" not in caller.instructions
