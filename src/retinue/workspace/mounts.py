"""What of the host a sandbox or a container is given."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Mount:
    """`descriptor` is the source, opened, where a command could swap its path for a link."""

    source: Path
    target: str
    writable: bool = False
    descriptor: int | None = None
