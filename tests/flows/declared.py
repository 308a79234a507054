"""A flow for the command line and the server to load."""

from retinue import Flow, flow
from tests.flows.support import echo

reader = echo("reader")


@flow(experts=[reader])
async def shout(flow: Flow, text: str) -> str:
    loud = await flow.step("upper", str.upper, await flow.run("read", reader, text))
    return loud * await flow.ask("times", "How often?", int) if text == "ask" else loud
