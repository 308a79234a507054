import pytest

from retinue import ACP, Container, Expert, Sandbox, Secret, TurnFailed
from retinue.catalog.schedules import Declared
from tests.cli.support import retinue
from tests.support.programs import require_in_sandbox
from tests.support.provider import MODELS, Call

pytestmark = pytest.mark.sqlite

TEAM = """
environment:
  sandbox:
    allow_hosts: [API.example.com]
    secrets: [{env: API_TOKEN, hosts: [api.example.com]}]
    memory: 1g
    disk: 100000000
experts:
  coder:
    tools: [{use: bash, persistent: true}, read, {use: web_fetch, blocked_domains: [example.com]}]
"""


def test_a_team_file_declares_it_all(provider, sandbox, tmp_path, monkeypatch):
    require_in_sandbox("curl")
    monkeypatch.setenv("API_TOKEN", "the-real-value")
    (file := tmp_path / "team.yaml").write_text(TEAM)
    provider.script(
        Call("bash", {"command": "echo $API_TOKEN >/tmp/seen; curl -s other.test"}),
        [
            Call("read", {"file_path": "/tmp/seen"}),
            Call("web_fetch", {"url": "http://example.com"}),
        ],
        "Done.",
    )
    done = retinue("run", file, "Go", "--db", tmp_path / "r.db", "--model", MODELS["chat"])
    assert done.exit_code == 0
    assert "only api.example.com" in provider.requests[0].instructions
    assert "may not reach other.test" in provider.requests[1].results[0]
    seen, fetched = provider.requests[2].results
    assert "retinue_placeholder_" in seen and "not among the domains" in fetched
    for old, new, why in [
        ("1g", "much", "memory is a size"),
        ("[API.example.com]", "[https://example.com]", "is not a host"),
        ("persistent: true", "blocked_domains: [a.b]", "not `blocked_domains`"),
        ("sandbox:", "container:", "image"),
    ]:
        file.write_text(TEAM.replace(old, new))
        failed = retinue("check", file, "--model", MODELS["chat"])
        assert failed.exit_code and why in " ".join(failed.output.split())


def test_a_schedule_keeps_its_environment():
    secrets = [Secret("A", "cred_1", hosts=["a.test"], body=False)]
    given = Container(
        "image", allow_hosts=["*"], secrets=secrets, packages={"apt": ["jq"]}, disk="1G"
    )
    assert Declared.of(given).build() == given


async def test_a_harness_is_refused_an_environment_that_it_would_escape(app, sandbox):
    expert = Expert("coder", runtime=ACP(["true"]))
    session = await app.create_session(expert, environment=Sandbox(allow_hosts=["a.test"]))
    with pytest.raises(TurnFailed, match="would escape"):
        await (await session.prompt("Go")).result()
