"""Finding a tenant's sessions: by metadata, by words, by id and by status."""

import re
from contextlib import suppress
from dataclasses import dataclass
from sys import maxsize
from typing import Literal

import msgspec

from retinue.core.errors import SessionNotFound
from retinue.core.status import SessionPhase
from retinue.service.directory import Directory, Listed
from retinue.service.indexing import Indexers
from retinue.service.tenancy import Tenancy
from retinue.store import listing
from retinue.views.words import words_of

Standing = SessionPhase | Literal["failed"]
"""A session that is idle, and whose last turn failed, is both."""

_LABEL = re.compile(r"""(?<!\S)([^\s="]+)=(?:"([^"]*)"|(\S*))""")


@dataclass(frozen=True)
class Found:
    """`older` is the `before` of the next page. Unless `is_whole`, an index is catching up."""

    sessions: list[Listed]
    older: int | None
    is_whole: bool


async def find(
    tenancy: Tenancy,
    indexers: Indexers,
    query: str,
    standing: Standing | None,
    before: int | None,
    limit: int,
) -> Found:
    """Newest first. A session must have each `key=value` of the query, and all its other words."""
    store, is_whole = tenancy.wiring.store, True
    criteria = [
        listing.labelled(name, _values(quoted, bare))
        for name, quoted, bare in _LABEL.findall(query)
    ]
    if words := words_of(_LABEL.sub(" ", query)):
        is_whole &= await indexers.words.catch_up()
        criteria.append(store.text_index.having(words))
    keys, is_meant = list[int](), bool(criteria) or not query
    if standing in ("failed", "awaiting", "closed"):
        is_whole &= await indexers.tallies.catch_up()
        criteria.append(store.tallies.ended(tenancy.owner, standing))
    phase = "idle" if standing == "failed" else standing
    if is_meant:
        keys = await listing.matching(
            store.db, tenancy.owner, tenancy.subset, phase, criteria, before or maxsize, limit + 1
        )
    found = [Listed(*each) for each in await listing.sessions_with(store.db, keys[:limit])]
    if query and not (standing or before):
        with suppress(SessionNotFound):
            named = await Directory(tenancy).get(query)
            found = [named, *(each for each in found if each.record.key != named.record.key)]
    return Found(found, keys[limit - 1] if keys[limit:] else None, is_whole)


def _values(quoted: str, bare: str) -> list[object]:
    """`n=3` finds the number and the text, and `n="3"` only the text."""
    with suppress(msgspec.DecodeError):
        return [bare, msgspec.json.decode(bare, type=int | float | bool | None)]
    return [quoted or bare]
