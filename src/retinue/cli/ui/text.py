"""Text from models, tools and users, made safe for a terminal."""

import io
import re
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Formatter

# Control codes but tab and newline, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """The text with whatever a terminal would obey spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    """The start of the text, with no line breaks."""
    line = plain(" ".join(text[: width * 4].split()))
    return line if len(line) <= width and len(text) <= width * 4 else f"{line[: width - 1]}…"


def guard_stdout() -> None:
    """What its encoding cannot hold is spelled out, as on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def guard_logs() -> None:
    """Warnings can quote a model, a tool or a server."""
    import logging

    if logging.lastResort:
        logging.lastResort.setFormatter(_formatter("%(level)s: %(message)s"))


def log_with_times() -> None:
    """For a process that serves."""
    import logging

    handler = logging.StreamHandler()
    handler.setFormatter(_formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler])


def _formatter(pattern: str) -> "Formatter":
    import logging

    class Plain(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            record.level = record.levelname.lower()
            return plain(super().format(record))

    return Plain(pattern)
