"""The files that a turn left in `outputs/`, for a protocol that sends them with its answer."""

import logging
from contextlib import suppress
from mimetypes import guess_type
from typing import NamedTuple

from retinue.core.documents import signature_type
from retinue.core.errors import LimitExceeded, NotFound
from retinue.service.reading import SessionReader
from retinue.service.tenancy import Tenancy
from retinue.threads import to_thread
from retinue.workspace.outputs import Outputs

log = logging.getLogger(__name__)

INLINE_BYTES = 4 * 2**20  # in one answer


class TurnFile(NamedTuple):
    """It has no `data` if it did not fit."""

    path: str
    media_type: str
    size: int
    data: bytes | None

    @property
    def notice(self) -> str:
        return f"outputs/{self.path} ({self.size:,} bytes) is too large to send with the answer."


async def files_written(
    tenancy: Tenancy, session: SessionReader, since: float, until: float
) -> list[TurnFile]:
    """Those whose last change lies between two times."""
    return await to_thread(_read, await tenancy.inputs.outputs(session.live), since, until)


def _read(outputs: Outputs, since: float, until: float) -> list[TurnFile]:
    files, room = [], INLINE_BYTES
    try:
        listed = outputs.list_all()
    except LimitExceeded as error:  # The answer itself must still arrive.
        log.warning("An answer goes without its files. %s", error)
        return []
    for file in listed:
        if not since <= file.modified_at <= until:
            continue
        data = None
        if file.size <= room:
            with suppress(NotFound, LimitExceeded), outputs.open(file.path) as stream:
                data, room = stream.read(file.size), room - file.size
        media_type = signature_type(data or b"") or guess_type(file.path)[0]
        files.append(TurnFile(file.path, media_type or "application/octet-stream", file.size, data))
    return files
