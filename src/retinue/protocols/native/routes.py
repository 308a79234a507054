"""The routers of `/v1/retinue`."""

from retinue.protocols.native import events, sessions, tickets, tokens, turns, webhooks

ROUTERS = [
    sessions.router,
    events.router,
    tickets.router,
    tokens.router,
    turns.router,
    webhooks.router,
]
