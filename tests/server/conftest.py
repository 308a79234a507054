import socket

import pytest

from tests.support.server import client, http, key, server, shared_server  # noqa: F401


@pytest.fixture
def closed():
    """The URL of a port that the test holds, and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"
