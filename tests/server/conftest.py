from tests.support.server import client, http, key, server, shared_server  # noqa: F401
