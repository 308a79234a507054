"""The pages about the server. Their `py` blocks need one, so they run here, not in tests/docs."""

import re

import pytest

from retinue.protocols.routes import ROUTERS
from retinue.server.settings import Settings
from tests.server.flows import calling
from tests.support.provider import Call
from tests.support.server import ROOT


@pytest.mark.sqlite
def test_the_sdk_examples_run(server, key, monkeypatch, tmp_path, capsys):
    page = (ROOT / "docs/guides/managed-agents.md").read_text()
    script = "\n".join(re.findall(r"```py\n(.*?)```", page, re.DOTALL))
    monkeypatch.setenv("RETINUE_API_KEY", key)
    server.provider.script(calling(Call("order_status", {"order": "42"})))
    exec(script.replace("http://127.0.0.1:8420", server.url), {})
    assert capsys.readouterr().out == "Order 42 ships today.\n" * 2


def test_every_setting_and_every_route_of_our_own_is_described():
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"RETINUE_{name.upper()}" not in page] == []
    page = (ROOT / "docs/reference/http.md").read_text()
    paths = (route.path for router in ROUTERS for route in router.routes)
    own = [path.rpartition("/")[2] for path in paths if path.startswith("/v1/retinue/")]
    assert own and [last for last in own if "{" not in last and f"/{last}`" not in page] == []
