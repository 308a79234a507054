"""A tenant's webhooks, and the events that each gave up."""

from typing import Annotated, Literal

from fastapi import Response
from pydantic import Field

from retinue.catalog.listeners import StoredListener
from retinue.core.errors import InvalidInput
from retinue.definitions.listeners import Webhook
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.notices import accept_types
from retinue.server.paging import LongLimit, Page
from retinue.server.responses import respond
from retinue.server.wire import Id, Wire
from retinue.service.listeners import ListenerInfo, ListenerService

router = keyed_router("/v1/retinue/webhooks", "retinue")


class _Target(Wire):
    url: Annotated[str, Field(max_length=2048)]
    types: Annotated[list[str], Field(max_length=100)] | None = None
    content: bool = False
    format: Literal["retinue", "managed_agents"] = "retinue"


class NewWebhook(_Target):
    """`secret` is 24 to 64 random bytes in base64. It is stored encrypted, and never shown."""

    secret: Annotated[str, Field(max_length=200)]


class RegisteredWebhook(_Target):
    """`behind` and `failing` count sessions, and `given_up` counts events."""

    id: str
    behind: int
    failing: int
    given_up: int


class Resending(Wire):
    session_id: Id | None = None


class WebhookId(Wire):
    id: str


@router.post("")
async def create_webhook(call: Caller, body: NewWebhook) -> RegisteredWebhook:
    """It is posted every event of the tenant's sessions from now on."""

    def show(stored: StoredListener) -> RegisteredWebhook:
        return _shown(stored, ListenerInfo(stored.name, 0, 0, 0))

    notices = accept_types(body.types) if body.format == "managed_agents" else ()
    if notices and body.content:
        raise InvalidInput("content: a post in the format managed_agents holds only ids.")
    types = None if notices else body.types
    webhook = Webhook("(new)", body.url, secret=body.secret, types=types, content=body.content)
    await call.server.host.options.guard.check(body.url)
    return show(await call.catalog.listeners.register(webhook, call.also(show), notices))


@router.get("")
async def list_webhooks(call: Caller) -> Page[RegisteredWebhook]:
    service = ListenerService(call.tenancy)
    registered = [each for each in await service.catalog.all() if each.endpoint]
    return Page(data=[_shown(each, await service.info(each)) for each in registered])


@router.get("/{webhook_id}")
async def get_webhook(call: Caller, webhook_id: str) -> RegisteredWebhook:
    stored = await _find(call, webhook_id)
    return _shown(stored, await ListenerService(call.tenancy).info(stored))


@router.delete("/{webhook_id}")
async def delete_webhook(call: Caller, webhook_id: str) -> WebhookId:
    """What it has not been posted yet, it never will be."""
    await call.catalog.listeners.delete((await _find(call, webhook_id)).id)
    return WebhookId(id=webhook_id)


@router.get("/{webhook_id}/undelivered")
async def list_undelivered(
    call: Caller, webhook_id: str, limit: LongLimit = 100, page: str | None = None
) -> Response:
    """The events that were given up, after three days."""
    stored = await _find(call, webhook_id)
    found = await ListenerService(call.tenancy).undelivered(stored, page or None, limit)
    return respond({"data": list(found), "next_page": found.next_cursor})


@router.post("/{webhook_id}/resend")
async def resend(call: Caller, webhook_id: str, body: Resending | None = None) -> WebhookId:
    """Try now what was given up, and what is waiting for a retry."""
    stored, response = await _find(call, webhook_id), WebhookId(id=webhook_id)
    session_id = body.session_id if body else None
    await ListenerService(call.tenancy).resend(stored, session_id, call.receipt(response))
    return response


async def _find(call: Call, id: str) -> StoredListener:
    """The operator's own listeners are not a client's to see."""
    records = call.catalog.listeners.records
    if (stored := await records.get(id)).endpoint is None:
        raise records.not_found(id)
    return stored


def _shown(stored: StoredListener, info: ListenerInfo) -> RegisteredWebhook:
    assert stored.endpoint is not None
    return RegisteredWebhook(
        id=stored.id,
        url=stored.endpoint.url,
        types=list(stored.endpoint.types or ()) or None,
        content=stored.endpoint.content,
        format="managed_agents" if stored.endpoint.managed else "retinue",
        behind=info.behind,
        failing=info.failing,
        given_up=info.given_up,
    )
