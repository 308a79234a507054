"""The demo's experts, and their tools. A script and a real model get the same ones."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from retinue import Expert, Team, tool
from retinue.cli.demo import script
from retinue.testing import ScriptedModel

PROMPT = "What is in this folder? Save a short report."
MOST_FILES = 5000
_GENERATED = {"__pycache__", "node_modules", "venv", "target", "dist", "build"}


def survey_team(folder: Path, reports: Path, model: str | None, *, paced: bool) -> Team:
    @tool(idempotent=True)
    def count_files() -> dict[str, int]:
        """How many files of each type the folder holds, the commonest first."""
        return dict(
            Counter(path.suffix.lower() or "other" for path in _files(folder)).most_common()
        )

    @tool(idempotent=True)
    def list_files() -> list[str]:
        """Up to 50 of the folder's files, those nearest its top first."""
        return [str(path) for path in islice(_files(folder), 50)]

    @tool(idempotent=True)
    def read_file(path: str) -> str:
        """The start of a file that `list_files` gave."""
        if Path(path) not in _files(folder):
            raise FileNotFoundError(f"{path} is not one of the folder's files")
        with (folder / path).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(4000)

    @tool(approval=True)
    def save_report(text: str) -> str:
        """Save the report, outside the folder. Returns its path."""
        (reports / "report.md").write_text(f"{text}\n", encoding="utf-8")
        return str(reports / "report.md")

    def model_for(replies: script.Part, delay: float) -> str | ScriptedModel:
        return model or ScriptedModel(replies, delay=delay if paced else None)

    lead = Expert(
        "lead",
        model=model_for(script.lead, 0.03),
        instructions="Spawn the counter and the reader together, and wait for both. Save their "
        "findings with save_report, in under 60 words. Then tell the user what you found.",
        tools=[save_report],
    )
    counter = Expert(
        "counter",
        model=model_for(script.counter, 0.16),
        description="Counts the folder's files by type",
        instructions="Use count_files, and answer in one sentence.",
        tools=[count_files],
    )
    reader = Expert(
        "reader",
        model=model_for(script.reader, 0.16),
        description="Reads the folder's main file",
        instructions="Read the file that best explains the folder, and answer in two sentences.",
        tools=[list_files, read_file],
    )
    return Team("survey", lead, [counter, reader])


def _files(folder: Path) -> Iterator[Path]:
    """Hidden files, links and generated folders are left alone."""

    def walk() -> Iterator[Path]:
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(
                name for name in folders if name[0] != "." and name not in _GENERATED
            )
            for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
                if path.is_file() and not path.is_symlink():
                    yield path.relative_to(folder)

    return islice(walk(), MOST_FILES)
