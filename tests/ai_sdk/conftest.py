import functools
from pathlib import Path

import pytest

from tests.ag_ui.conftest import api, http, model, running, server  # noqa: F401
from tests.ai_sdk.chat import Chat, start_node


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes these tests, so that their server starts once."""
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.xdist_group("ai_sdk"))


@pytest.fixture(scope="session")
def node():
    with start_node() as process:
        yield process
        process.kill()


@pytest.fixture
def new_chat(node, server):  # noqa: F811
    return functools.partial(Chat, node, server, server.key)


@pytest.fixture
def chat(new_chat):
    return new_chat()
