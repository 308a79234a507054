"""One session, over one protocol after another."""

from retinue import App
from tests.agent_protocols import a2a_client, test_acp, test_mcp
from tests.agent_protocols.experts import clerk
from tests.agent_protocols.support import BOOK, repeat_result
from tests.support.server import MODEL


async def test_a_session_goes_from_a2a_to_mcp_to_acp_to_the_library(
    server, model, tmp_path, monkeypatch
):
    model.script(BOOK, repeat_result, "Over ACP.", "In the library.")
    async with a2a_client.connect(server) as client:
        task = await a2a_client.send(client, "Book")
        id, user = task.context_id, test_mcp.User({"approved": True})
        async with test_mcp.connect(server, elicitation_callback=user.fill) as tools:
            await tools.call_tool("clerk", {"prompt": "", "session_id": id})
        assert a2a_client.answer(await a2a_client.get(client, task)) == "Booked in Oslo."
    async with test_acp.editing(model, tmp_path, database=server.database) as editor:
        await editor.load(id)
        assert (editor.text("user_message_chunk"), editor.text()) == ("Book", "Booked in Oslo.")
        await editor.say("Where now?")
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    async with App(server.database, model=MODEL) as app:
        turn = await (await app.resume_session(clerk, id)).prompt("And now?")
        assert await turn.result() == "In the library."
    said = [item.text for item in model.requests[-1].of("text")]
    assert said == ["Book", "Booked in Oslo.", "Where now?", "Over ACP.", "And now?"]
