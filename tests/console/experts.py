"""The operator's file of the console's server."""

from retinue import Expert, ExternalTool, Team, tool, workspace_tools


def echo(text: str) -> str:
    """Say it back."""
    return text


@tool(approval=True)
def book(city: str, nights: int = 1) -> str:
    """Book a hotel."""
    return f"Booked in {city}."


ask_user = ExternalTool("ask_user", "Ask the user.", {"type": "object"})

clerk = Expert(
    "clerk",
    description="Books hotels, and keeps notes",
    instructions="You are the clerk.",
    tools=[echo, book, ask_user, *workspace_tools("write")],
)
office = Team("office", Expert("manager", instructions="You are the manager."), [clerk])

EXPERTS = [clerk, office]
