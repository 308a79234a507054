"""Knowing a repeat of what a hook has replaced. A plain digest would confirm a guess at it."""

import msgspec

from retinue.catalog.sealing import keyed_digests
from retinue.engine.live import LiveSession
from retinue.threads import to_thread

_KEYED = "k:"


async def checksum_of(session: LiveSession, original: object) -> str:
    return (await _under_each_key(session, original))[0]


async def is_checksum_of(session: LiveSession, original: object, checksum: str | None) -> bool:
    keyed = checksum is not None and checksum.startswith(_KEYED)
    return keyed and checksum in await _under_each_key(session, original)


async def _under_each_key(session: LiveSession, original: object) -> list[str]:
    data = msgspec.msgpack.encode((session.id, original))
    digests = await to_thread(keyed_digests, session.store.folder, data)
    return [_KEYED + digest[:16] for digest in digests]
