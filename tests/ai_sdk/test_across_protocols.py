from retinue import App
from retinue.testing import ScriptedModel
from tests.ag_ui import front_end
from tests.ag_ui.experts import clerk
from tests.ai_sdk.chat import Chat
from tests.server.flows import exchange
from tests.support.provider import Call


def test_one_session_goes_on_over_each_protocol_and_in_the_library(node, server, model):
    """Each has its own client. An approval that one is asked for, the next gives."""
    model.script(Call("book", {"city": "Oslo"}), "Booked.", "Second.", "Fourth.")
    key = server.new_key("default")
    chat = Chat(node, server, key).send("Over the AI SDK")
    id, [call] = chat.session_id, chat.parts("tool-book")

    with front_end.start_node(front_end.SCRIPT) as ag_ui:
        page = front_end.Page(ag_ui, server, key, thread=id)
        assert [each["id"] for each in page.run().outcome["interrupts"]] == [call["toolCallId"]]
        run = page.run(resume=[front_end.verdict(call["toolCallId"], approved=True)])
        assert (run.session_id, run.text) == (id, "Booked.")

    with server.client(key) as client:
        exchange(client, client.beta.sessions.retrieve(id), "Over Managed Agents")

    async def in_the_library(_):
        async with App(server.database, model=ScriptedModel(lambda _: "Third.")) as app:
            session = await app.resume_session(clerk, id)
            return await (await session.prompt("In the library")).result()

    assert server.with_app(in_the_library) == "Third."

    by_session_id = Chat(node, server, key, id=id).reloaded().send("And back")
    assert by_session_id.shown == [
        *(["Over the AI SDK"], ["tool-book output-available", "Booked."]),
        *(["Over Managed Agents"], ["Second."], ["In the library"], ["Third."]),
        *(["And back"], ["Fourth."]),
    ]
    assert chat.history() == by_session_id.history()
    assert [item.text for item in model.requests[-1].of("text")] == [
        *("Over the AI SDK", "Booked.", "Over Managed Agents", "Second."),
        *("In the library", "Third.", "And back"),
    ]
