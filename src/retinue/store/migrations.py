"""The schema. A database of version N has had the first N files of `schema/`.

A released file never changes.
"""

from pathlib import Path

_FILES = Path(__file__).with_name("schema").glob("*.sql")

MIGRATIONS = tuple(
    file.read_text(encoding="utf-8")
    for file in sorted(_FILES, key=lambda file: int(file.name.partition("_")[0]))
)
