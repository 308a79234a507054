"""Doing one thing to many sessions, where one's trouble must not hold up the others."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable

from retinue.core.errors import AppClosed, RetinueError, SessionNotFound, is_damage

log = logging.getLogger(__name__)


async def sweep(attempts: Iterable[Awaitable[None]], purpose: str = "reconcile a session") -> None:
    for outcome in await asyncio.gather(*attempts, return_exceptions=True):
        if outcome is None or is_damage(outcome):  # The engine logs damage, once.
            continue
        if not isinstance(outcome, SessionNotFound | AppClosed):
            unexpected = None if isinstance(outcome, RetinueError) else outcome
            log.warning("Could not %s: %s", purpose, outcome, exc_info=unexpected)
