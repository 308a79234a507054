import sys

import pytest

TOOLS = '''
from pathlib import Path

from retinue import Hook, tool


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


@tool(approval=True)
def book(city: str) -> str:
    """Book a hotel."""
    with Path("booked").open("a") as file:
        file.write(city)
    return f"Booked in {city}."


class Discreet(Hook):
    def on_input(self, context, content):
        return content.text.replace("hunter2", "[hidden]")


class Picky(Discreet):
    def __init__(self, word):
        self.name = word


picky = Picky("picky")
'''

SOLO = """
experts:
  agent:
    tools:
      - trip_tools:read_file
      - trip_tools:book
      - external: ask_user
"""

TEAM = """
coordinator: lead
experts:
  lead:
    instructions: You lead.
  scout:
    tools: [trip_tools:book]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, with `solo.yaml` and `team.yaml`. Modules imported from it are undone."""
    folder = tmp_path / "work"
    folder.mkdir()
    for name, text in ("trip_tools.py", TOOLS), ("solo.yaml", SOLO), ("team.yaml", TEAM):
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in "RETINUE_DB", "RETINUE_MODEL", "FORCE_COLOR", "TTY_COMPATIBLE":
        monkeypatch.delenv(name, raising=False)
    yield folder
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def model(provider, monkeypatch):
    """The loopback provider, as the default model."""
    monkeypatch.setenv("RETINUE_MODEL", "openai-chat:gpt-5.4")
    return provider
