"""Which turn a user's message stands for. One that was edited or regenerated has had several."""

from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import msgspec

from retinue.core.content import Content
from retinue.core.errors import TurnNotFound
from retinue.service import marks
from retinue.service.marks import Mark
from retinue.service.reading import SessionReader
from retinue.service.session import Writes

_PREFIX = "retinue_"


class Version(NamedTuple):
    """`digest` is of what the client sent, which a hook may have replaced in the log."""

    message_id: str
    turn_id: str
    digest: str | None


def digest_of(content: Content) -> str:
    return sha256(msgspec.msgpack.encode(content)).hexdigest()[:32]


def default_id(turn_id: str) -> str:
    """Of a message that no front end sent."""
    return f"{_PREFIX}{turn_id}"


async def versions(session: SessionReader) -> list[Version]:
    """Each message's are in order. A first may have come over another protocol."""
    firsts = await marks.find(session, "message")
    found = [Version(id, mark.turn_id, None) for id, mark in firsts.items()]
    for key, mark in sorted((await marks.find(session, "version")).items(), key=_position):
        _, digest, id = key.split(" ", 2)
        found.append(Version(id, mark.turn_id, digest))
    return found


async def latest(session: SessionReader, message_id: str) -> Version | None:
    for version in reversed(await versions(session)):
        if version.message_id == message_id:
            return version
    if message_id.startswith(_PREFIX):
        with suppress(TurnNotFound):
            return Version(
                message_id, (await session.find_turn(message_id[len(_PREFIX) :])).id, None
            )
    return None


def saving(session_id: str, version: Version, mark: Mark, *, is_first: bool) -> Writes:
    id = version.message_id
    first = [mark.saving(session_id, "message", id)] if is_first else []
    return [*first, mark.saving(session_id, "version", f"{mark.position} {version.digest} {id}")]


def _position(item: tuple[str, Mark]) -> int:
    return item[1].position
