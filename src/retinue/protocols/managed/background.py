"""What a server does for the API that no request asks for."""

from functools import partial

from retinue.protocols.managed.deployments.firing import start_scheduled
from retinue.protocols.managed.webhooks import Translator
from retinue.server.context import Server


def start(server: Server) -> None:
    """It stops when the app closes."""
    server.host.post_managed_webhooks(Translator)
    server.host.keep_running("idempotency keys", server.idempotency.sweep)
    server.host.erase_unused_files()
    server.host.fire_deployments(partial(start_scheduled, server))
