import asyncio
import base64
import subprocess
from hashlib import sha256

import pytest

from retinue import App, Container, DefinitionError, Sandbox, TurnFailed
from retinue.app.edge import wiring_of
from retinue.app.session import Session
from retinue.service.tenancy import Tenancy
from tests.support import containers
from tests.support.programs import machines_path, require, require_in_sandbox
from tests.workspace.bench import LASTING_TOOLS, data_folder, refused, sh, worker
from tests.workspace.internet import registry

pytestmark = pytest.mark.sqlite

CODER = worker(LASTING_TOOLS)
PASSWORD = "index-pass/word"


@pytest.fixture
def index(internet, monkeypatch, tmp_path):
    """The operator's, on a private address. For pip it wants a password, which is in pip.conf."""
    require_in_sandbox("pip", "npm")
    expected = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()

    def answer(request):
        if request.path.startswith("/simple") and request.headers["Authorization"] != expected:
            return 401, {}, b""
        return registry(request)

    with internet.serve(answer, "index.test", "https") as server:
        url = server.url.replace("//", "//me:index-pass%2Fword@")
        (tmp_path / "pip.conf").write_text(f"\ufeff[global]\r\nIndex_URL = {url}/simple\r\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{url}/simple")  # Over this machine's own.
        monkeypatch.setenv("npm_config_registry", server.url)
        yield server


async def test_packages_are_installed_once_and_shared_read_only(app, isolated, index):
    environment = isolated(packages={"pip": ["greeting==1"], "npm": ["hail"]})
    sessions = [await app.create_session(CODER, environment=environment) for _ in range(2)]
    command = """greet; python3 -c 'import greeting; greeting.main()'; hail
        node -e 'require("hail")'; echo 'import "hail"' >a.mjs; node a.mjs"""
    outputs = await asyncio.gather(*(sh(session, command) for session in sessions))
    assert outputs == ["pip 1\n" * 2 + "npm 1\n" * 3] * 2
    assert await sh(sessions[0], "PYTHONPATH=src HOME=/tmp greet") == "pip 1\n"
    assert [path for path in index.paths if path.endswith((".whl", ".tgz"))] == [
        "/greeting-1-py3-none-any.whl",
        "/hail.tgz",
    ]
    assert "Read-only" in await refused(sessions[0], "bash", command="rm $(type -p greet)")
    await refused(sessions[0], "bash", command=f"curl -sS {index.url}/hail")
    files = filter(lambda path: path.is_file(), data_folder(app).rglob("*"))
    assert not [path for path in files if b"index-pass" in path.read_bytes()]


async def test_each_tenant_has_its_own_and_a_session_can_install_over_them(
    database, sandbox, index
):
    environment = Sandbox(packages={"pip": ["greeting==1"]}, allow_hosts=["index.test"])
    async with App(database, allow_addresses=["index.test"]) as app:
        one, other = [await app.create_session(CODER, environment=environment) for _ in range(2)]
        assert await sh(one, "echo $PIP_INDEX_URL") == f"{index.url}/simple\n"
        await sh(one, f"pip install -q {index.url}/greeting-2-py3-none-any.whl")
        assert [await sh(session, "greet") for session in (one, other)] == ["pip 2\n", "pip 1\n"]

        tenancy = Tenancy(wiring_of(app), "acme")
        team = await tenancy.wiring.loader.load(CODER)
        live = await tenancy.begin(
            await tenancy.prepare("s", team, environment, (), {}, None), team
        )
        assert await sh(Session(tenancy, live, team), "greet") == "pip 1\n"
    assert index.paths.count("/greeting-1-py3-none-any.whl") == 2


async def test_a_failed_install_fails_the_run_with_its_last_lines(app, isolated, index):
    session = await app.create_session(
        CODER, environment=isolated(packages={"pip": ["greeting==9"]})
    )
    with pytest.raises(
        TurnFailed, match="No matching distribution found for greeting==9"
    ) as failed:
        await sh(session, "true")
    assert failed.value.code == "install_failed" and "index-pass" not in str(failed.value)
    assert not [path for path in (data_folder(app) / "packages").iterdir() if path.is_dir()]


async def test_a_container_takes_system_packages(app, podman, internet, tmp_path):
    require_in_sandbox("apt-get")
    control = "Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: hi\n"
    for path, text in {"DEBIAN/control": control, "opt/hello": "apt 1"}.items():
        (tmp_path / "deb" / path).parent.mkdir(0o755, parents=True)
        (tmp_path / "deb" / path).write_text(text)
    build = [require("dpkg-deb"), "--root-owner-group", "-b", "deb", "hello.deb"]
    subprocess.run(
        build, cwd=tmp_path, env={"PATH": machines_path()}, check=True, capture_output=True
    )
    deb = (tmp_path / "hello.deb").read_bytes()
    about = f"Filename: hello.deb\nSize: {len(deb)}\nSHA256: {sha256(deb).hexdigest()}\n"
    listing = (control + about).encode()

    def answer(request):
        body = {"Packages": listing, "hello.deb": deb}.get(request.path.rpartition("/")[2])
        return (200, {}, body) if body else (404, {}, b"")

    with internet.serve(answer, "apt.test", "http") as mirror:
        sources = {"etc/apt/sources.list": f"deb [trusted=yes] {mirror.url}/ ./\n"}
        containers.add_image("localhost/with-apt:1", sources)
        environment = Container("localhost/with-apt:1", packages={"apt": ["hello"]})
        async with App(tmp_path / "other.db", allow_addresses=["apt.test"]) as app:
            for _ in range(2):
                session = await app.create_session(CODER, environment=environment)
                assert await sh(session, "cat /opt/hello; echo $http_proxy") == "apt 1\n"
        assert sum(path.endswith(".deb") for path in mirror.paths) == 1


async def test_a_container_that_cannot_start_says_why(app, podman, monkeypatch):
    async def failure_of(image):
        with pytest.raises(TurnFailed) as failed:
            await sh(await app.create_session(CODER, environment=Container(image)), "true")
        assert failed.value.code == "sandbox_unavailable"
        return str(failed.value)

    assert "cannot fetch the image" in await failure_of("localhost/Not:an:image")
    monkeypatch.setenv("RETINUE_CONTAINER_ENGINE", "none")
    assert "none is not installed" in await failure_of(containers.IMAGE)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"packages": {"apt": ["jq"]}}, "cannot install packages with 'apt'"),
        ({"packages": {"pip": "pandas"}}, "list of names"),
        ({"packages": {"pip": ["--index-url=x"]}}, "not a package"),
        ({"allow_hosts": "example.com"}, "list of host names"),
        ({"allow_hosts": ["https://example.com"]}, "no scheme, port or path"),
        ({"allow_hosts": ["a*.example.com"]}, "not a host"),
        ({"allow_hosts": ["example.com"], "network": True}, "reaches every host"),
        ({"memory": 2}, "at least"),
        ({"memory": "lots"}, "a size such as"),
        ({"disk": True}, "a size such as"),
        ({"processes": 0}, "from 8 up"),
    ],
)
def test_a_mistaken_environment_is_refused_by_name(options, why):
    with pytest.raises(DefinitionError, match=why):
        Sandbox(**options)
