"""Keeping the derived indexes up with the log. It happens only when someone reads one."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from sys import maxsize
from typing import NamedTuple

import msgspec
from msgspec import Struct

from retinue.service.wiring import Wiring
from retinue.store.database import Conflict, Statement
from retinue.store.derived import Advance, DerivedIndex
from retinue.store.tallies import Tallies
from retinue.threads import to_thread
from retinue.views import words
from retinue.views.tally import Bucket, Sums, Tally

LONGEST_WAIT = 0.5
"""Seconds that a reader waits for an index, before it makes do with what is there."""

Folding = Callable[[Sequence[Advance]], tuple[list[str], Sequence[Statement]]]
"""Gives each session's new fold, and what to write with them."""


class Indexer:
    """It rests as long as it works, so that a long backlog leaves time for turns."""

    def __init__(self, wiring: Wiring, index: DerivedIndex, folding: Folding) -> None:
        self._engine, self._index, self._folding = wiring.engine, index, folding
        self._wanted = asyncio.Event()
        self._done = asyncio.Event()  # of the round that is to begin next
        self._is_started = self._wants_older = False

    async def catch_up(self, only: int | None = None) -> bool:
        """With every session, or with the one that has a key. If that is not done in time, it
        returns False and the work goes on."""
        await self._index.create()
        if only is None:
            self._wants_older = await self._index.lacks_older()
            if not self._wants_older and not await self._index.backlog(maxsize):
                return True
        else:
            await self._index.add(only)
        if not self._is_started:
            self._is_started = True
            self._engine.keep_running("indexer", self._run)
        self._wanted.set()
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._done.wait(), LONGEST_WAIT)
        return False

    async def _run(self) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            done, self._done = self._done, asyncio.Event()
            await self._clear_backlog()
            while self._wants_older and await self._index.lacks_older():
                await self._index.add_older()
                await self._clear_backlog()
            done.set()

    async def _clear_backlog(self) -> None:
        """Once through, so that sessions that keep moving do not keep it at work."""
        below, worked = maxsize, 0.0
        while keys := await self._index.backlog(below):
            await asyncio.sleep(worked)
            began = time.monotonic()
            with suppress(Conflict):
                below = await self._advance(keys)
            worked = time.monotonic() - began

    async def _advance(self, keys: list[int]) -> int:
        """Returns the key below which to go on."""
        if not (advances := await self._index.read(keys)):
            await self._index.pass_over(keys)
            return keys[-1]
        folds, also = await to_thread(self._folding, advances)
        await self._index.write(list(zip(advances, folds, strict=True)), also)
        last = advances[-1]
        if idle := {k for k in keys if k > last.session.key} - {x.session.key for x in advances}:
            await self._index.pass_over(sorted(idle, reverse=True))
        return last.session.key + (last.end < last.session.checkpoint.head)


class Indexers(NamedTuple):
    words: Indexer
    tallies: Indexer


def indexers(wiring: Wiring) -> Indexers:
    store = wiring.store
    return Indexers(
        Indexer(wiring, store.text_index, _fold_words),
        Indexer(wiring, store.tallies, lambda advances: _fold_tallies(store.tallies, advances)),
    )


def tally_from(fold: str | None) -> Tally:
    return msgspec.json.decode(fold or "{}", type=Tally)


class _Agent(Struct):
    name: str


class _Names(Struct):
    """Of the details that a server keeps beside a session."""

    title: str | None = None
    agent: _Agent | None = None


def _names(advance: Advance) -> tuple[str, str]:
    """The session's title, and its agent's name."""
    session, names = advance.session, msgspec.json.decode(advance.details or "{}", type=_Names)
    agent = names.agent.name if names.agent else session.binding.expert_id
    return session.checkpoint.title or names.title or "", agent


def _fold_words(advances: Sequence[Advance]) -> tuple[list[str], Sequence[Statement]]:
    return [words.fold(x.fold, " ".join(_names(x)), x.facts) for x in advances], ()


def _fold_tallies(
    tallies: Tallies, advances: Sequence[Advance]
) -> tuple[list[str], Sequence[Statement]]:
    folds, endings, sums = [], [], defaultdict[tuple[str, Bucket], Sums](Sums)
    for advance in advances:
        session, tally = advance.session, tally_from(advance.fold)
        for bucket, more in filter(None, map(tally.add, advance.facts)):
            if bucket.expert == session.binding.expert_id:  # A stored agent's is its id.
                bucket = bucket._replace(expert=_names(advance)[1])
            sums[session.tenant, bucket] += more
        folds.append(msgspec.json.encode(tally).decode())
        endings.append(tallies.ending(session, tally.has_failed))
    return folds, [*sorted(endings, key=lambda each: each.sql), *tallies.additions(sums)]
