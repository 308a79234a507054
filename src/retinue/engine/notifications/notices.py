"""A webhook in the Managed Agents format, as a listener. Its posts hold ids, and nothing else."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import aclosing
from datetime import UTC, datetime

from retinue.catalog.listeners import Notice
from retinue.core.facts import Fact
from retinue.definitions.listeners import Listener

Translate = Callable[[str, Fact], AsyncGenerator[Notice]]
"""Given a session's id and each of its facts in turn, the notices that they amount to."""

Post = Callable[[str, object], Awaitable[None]]
"""Posts a payload under a message id."""


def notice_listener(
    name: str, tenant: str, types: Collection[str], translate: Translate, post: Post
) -> Listener:
    async def send(notice: Notice) -> None:
        if notice.type in types:
            whose = {"organization_id": tenant, "workspace_id": tenant}
            data = {"type": notice.type, "id": next(iter(notice.ids.values()))} | notice.ids | whose
            at = datetime.fromtimestamp(notice.at, UTC)
            await post(
                notice.id, {"type": "event", "id": notice.id, "created_at": at, "data": data}
            )

    async def notify(session_id: str, event: Fact | Notice) -> None:
        if isinstance(event, Notice):
            return await send(event)
        async with aclosing(translate(session_id, event)) as notices:
            async for notice in notices:
                await send(notice)
        return None

    return Listener(name, notify)
