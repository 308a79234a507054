"""The routers of `/v1/retinue`."""

from retinue.protocols.native import events, sessions, tickets, turns, webhooks

ROUTERS = [sessions.router, events.router, tickets.router, turns.router, webhooks.router]
