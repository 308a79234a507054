from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from retinue import App, Container, Local, Sandbox
from tests.support import containers
from tests.support.programs import require
from tests.workspace.internet import Internet


@pytest.fixture
async def app(database):
    async with App(database) as app:
        yield app


@pytest.fixture
def sandbox():
    require("bwrap")


@pytest.fixture(scope="module")
def podman():
    with (
        TemporaryDirectory(dir="/tmp") as folder,  # Podman cannot clean up under a long path.
        pytest.MonkeyPatch.context() as patch,
        containers.serve(Path(folder), patch),
    ):
        yield


@pytest.fixture(params=["sandbox", "container"])
def isolated(request, tmp_path):
    """`Sandbox`, and then `Container` with an image. Both take the same options."""
    if request.param == "local":
        return partial(Local, tmp_path / "work")
    if request.param == "sandbox":
        require("bwrap")
        return Sandbox
    request.getfixturevalue("podman")
    return partial(Container, containers.IMAGE)


@pytest.fixture
def internet(tmp_path, monkeypatch):
    return Internet(tmp_path, monkeypatch)
