"""The research team's tools. Set NOTES to a folder of your own Markdown files."""

import os
from pathlib import Path

from retinue import tool


def _notes() -> dict[str, Path]:
    folder = Path(os.environ.get("NOTES") or Path(__file__).with_name("library"))
    return {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*.md"))}


@tool(idempotent=True)
def search_notes(word: str) -> list[str]:
    """Up to 50 lines that contain a word, each after the name of its note."""
    return [
        f"{name}: {line}"
        for name, path in _notes().items()
        for line in path.read_text(encoding="utf-8-sig").splitlines()
        if word.casefold() in line.casefold()
    ][:50]


@tool(idempotent=True)
def read_note(name: str) -> str:
    """The whole of one note."""
    if name not in (notes := _notes()):
        raise LookupError(f"There is no note {name}. Search for one first.")
    return notes[name].read_text(encoding="utf-8-sig")
