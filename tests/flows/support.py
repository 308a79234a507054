from retinue import Expert
from retinue.testing import ScriptedModel


def echo(id):
    return Expert(id, model=ScriptedModel(lambda request: request.prompt))


async def started(app, flow, prompt="Go"):
    session = await app.create_session(flow)
    return session, await session.prompt(prompt)


async def run(app, flow, prompt="Go"):
    return await (await started(app, flow, prompt))[1].result()


async def ticket_of(session, turn):
    assert await turn.settled() == "awaiting", await turn.result()
    [ticket] = await session.list_tickets()
    return ticket
