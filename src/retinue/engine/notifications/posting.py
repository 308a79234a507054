"""A webhook as a listener. Its posts follow the Standard Webhooks specification."""

import hmac
import time
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import httpx2
import msgspec

from retinue.core.facts import Fact, TicketClosed, TicketOpened
from retinue.definitions.listeners import Listener, Webhook


class NotAccepted(Exception):
    """Its message never holds the URL, which may be a secret."""


async def post(webhook: Webhook, client: httpx2.AsyncClient, id: str, payload: object) -> None:
    body = msgspec.json.encode(payload)
    sent_at = str(int(time.time()))  # The receiver holds it against a real clock.
    signature = hmac.digest(webhook.key, f"{id}.{sent_at}.".encode() + body, "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": sent_at,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
    async with client.stream("POST", webhook.url, content=body, headers=headers) as response:
        if not response.is_success:
            raise NotAccepted(f"The receiver answered {response.status_code}.")


def listener_for(webhook: Webhook, client: httpx2.AsyncClient) -> Listener:
    async def notify(session_id: str, event: Fact) -> None:
        id = "msg_" + sha256(f"{event.cursor} {session_id}".encode()).hexdigest()[:32]
        await post(webhook, client, id, _payload(session_id, event, content=webhook.content))

    return Listener(webhook.name, notify, types=webhook.types)


def _payload(session_id: str, event: Fact, *, content: bool) -> dict[str, Any]:
    data: dict[str, Any] = {"session_id": session_id, "cursor": event.cursor}
    data |= {name: getattr(event, name) or None for name in ("turn_id", "thread_id", "run_id")}
    if isinstance(event, TicketOpened | TicketClosed):
        data["ticket_id"] = event.ticket.id if isinstance(event, TicketOpened) else event.ticket_id
    if content:
        data["event"] = dict(event)
    at = datetime.fromtimestamp(event.at, UTC).isoformat().replace("+00:00", "Z")
    return {"type": event.type, "timestamp": at, "data": data}
