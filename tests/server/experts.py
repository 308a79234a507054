"""The operator's file of the shared server."""

from retinue.definitions.expert import Expert
from retinue.definitions.hooks import Hook, Reject
from retinue.definitions.team import Team
from retinue.definitions.tools import ExternalTool, tool


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(approval=True)
def book(city: str, nights: int = 1) -> str:
    """Book a hotel."""
    return f"Booked in {city}."


ask_user = ExternalTool("ask_user", "Ask the user.", {"type": "object"})

clerk = Expert("clerk", description="Sums and books", tools=[add, book, ask_user])
office = Team("office", Expert("manager", instructions="Delegate."), [clerk])

EXPERTS = [clerk, office]


class Shouting(Hook):
    def on_input(self, context, content):
        return Reject("Too rude.") if content.text == "rude" else content.text.upper()


GUARDED = [Expert("guarded", hooks=[Shouting()])]
