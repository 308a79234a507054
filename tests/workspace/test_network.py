import base64
import gzip
import hashlib
import json
import logging
import os

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retinue import App, NotFound, Sandbox, Secret, workspace_tools
from retinue.core.manifest import PinnedSecret
from retinue.workspace.network.substitution import Substitution
from tests.support.programs import require_in_sandbox
from tests.workspace.bench import LASTING_TOOLS, data_folder, refused, sh, use, worker
from tests.workspace.internet import registry
from tests.workspace.servers import commit, git_backend

pytestmark = pytest.mark.sqlite

CODER = worker(LASTING_TOOLS)
TOKEN = 'tok/en+"' + hashlib.sha256(b"token").hexdigest()[:24]
RANDOM_PART = TOKEN[-24:]


@pytest.fixture
async def app(database, internet):
    require_in_sandbox("curl", "python3")
    async with App(database, allow_addresses=["127.0.0.0/8"]) as app:
        yield app


async def with_secret(app, isolated, hosts=("api.test",), **options):
    credential = await app.credentials.add("token", TOKEN)
    secret = Secret("API_TOKEN", credential.id, hosts=hosts, **options)
    environment = isolated(allow_hosts=["*.test"], secrets=[secret])
    return await app.create_session(CODER, environment=environment), credential


def recording(heard, answer=lambda request: (200, {}, b"fine")):
    def record(request):
        request.body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        heard.append(request)
        return answer(request)

    return record


@pytest.mark.parametrize(("scheme", "opened"), [("http", False), ("https", False), ("https", True)])
async def test_real_programs_reach_an_allowed_host(
    app, isolated, internet, tmp_path, scheme, opened
):
    """With a secret for the host, the proxy has `opened` their TLS."""
    require_in_sandbox("git", "pip", "npm")
    commit(tmp_path / "repos/code", readme="cloned")
    git, large = git_backend(tmp_path / "repos"), os.urandom(3 * 2**20)

    def answer(request):
        if request.path == "/large":
            return 200, {}, request.rfile.read(int(request.headers["Content-Length"]))
        if request.path == "/page":
            return 200, {}, b"fetched"
        return git(request) if request.path.startswith("/code") else registry(request)

    session, _ = await with_secret(app, isolated, ["api.test" if opened else "elsewhere.test"])
    await session.workspace.write("large", large)
    with internet.serve(answer, "api.test", scheme) as server:
        url = server.url
        urllib = f"import urllib.request as r; print(r.urlopen('{url}/page').read().decode())"
        trusted = "--trusted-host api.test" * (scheme == "http")
        for command, expected in [
            (f"curl -sS {url}/page {url}/page", "fetchedfetched"),
            (f"curl -sS --proxytunnel {url}/page", "fetched"),
            (f"curl -sS --data-binary @large {url}/large | cmp - large && echo same", "same\n"),
            (f'python3 -c "{urllib}"', "fetched\n"),
            (f"git clone -q {url}/code && cat code/readme", "cloned"),
            (f"pip install -q {trusted} -i {url}/simple greeting && greet", "pip 2\n"),
            (f"npm install -g --silent --no-audit --registry {url} hail && hail", "npm 1\n"),
        ]:
            assert await sh(session, command) == expected


async def test_nothing_else_is_reached(app, isolated, internet):
    session = await app.create_session(CODER, environment=isolated(allow_hosts=["*.ok.test"]))
    with (
        internet.serve(lambda _: (200, {}, b"leaked"), "other.test", "http") as other,
        internet.serve(lambda _: (302, {"Location": other.url}, b""), "a.ok.test", "http") as ok,
    ):
        port = other.server_port
        for arguments, host in [
            (other.url, "other.test"),
            (f"https://other.test:{port}", "other.test"),
            (f"-L {ok.url}", "other.test"),
            (f"http://ok.test:{port}", "ok.test"),
            (f"http://notok.test:{port}", "notok.test"),
            (f"--noproxy '' http://127.0.0.1:{port}", "127.0.0.1"),
        ]:
            told = await refused(session, "bash", command=f"curl -fsS {arguments}")
            assert f"may not reach {host}. It is not among the hosts" in told
            *_, last = (
                e for e in await session.list_events() if e.type == "workspace.host_refused"
            )
            assert last.host == host
        await refused(session, "bash", command=f"curl -sS --noproxy '*' 127.0.0.1:{port}")
        await refused(session, "bash", command=f"echo >/dev/tcp/127.0.0.1/{port}")
        assert await sh(session, "tail -n +3 /proc/net/dev | cut -d: -f1 | xargs") == "lo\n"
    assert other.paths == [] and ok.paths == ["/"]
    assert set(internet.looked_up) <= {"a.ok.test", "127.0.0.1"}


async def test_an_allowed_name_at_a_private_address_needs_the_operator(database, sandbox, internet):
    require_in_sandbox("curl")
    afresh = worker(workspace_tools("bash"))
    with internet.serve(lambda _: (200, {}, b"reached"), "api.test", "http") as server:
        for allowed, said in ([], "Only the operator can allow it"), (["api.test"], "reached"):
            async with App(database, allow_addresses=allowed) as app:
                session = await app.create_session(afresh, environment=Sandbox(allow_hosts=["*"]))
                assert said in (await use(session, "bash", command=f"curl -fsS {server.url}")).text
        assert server.paths == ["/"]


async def test_a_secret_reaches_its_host_and_is_nowhere_else(
    app, isolated, internet, database, caplog
):
    caplog.set_level(logging.DEBUG)
    session, credential = await with_secret(app, isolated)

    def echo(request):
        said = f"{request.path} {request.headers} {request.body.decode()} {json.dumps(TOKEN)}"
        said = said.encode()
        headers = {"X-Echo": request.headers.get("Authorization", "")}
        if request.path.startswith("/gzip"):
            return 200, {**headers, "Content-Encoding": "gzip"}, gzip.compress(said)
        if request.path.startswith("/brotli"):
            return 200, {"Content-Encoding": "br"}, said
        return 200, headers, [bytes([byte]) for byte in said]

    heard, others = [], []
    with (
        internet.serve(recording(heard, echo), "api.test", "https") as api,
        internet.serve(recording(others), "api.test", "http") as plain,
        internet.serve(recording(others), "other.test", "https") as other,
        internet.serve(recording(others), "api.test", "https", trusted=False) as impostor,
    ):
        placeholder, bearer = (
            await sh(session, "printf $API_TOKEN"),
            '-H "Authorization: Bearer $API_TOKEN"',
        )
        shown = [
            await sh(session, f"curl -sSi {arguments}")
            for arguments in (
                f"{bearer} -H 'Host: other.test' {api.url}",
                f"-u me:$API_TOKEN {api.url}",
                f"{api.url}/gzip?key=$API_TOKEN",
                f"-d key=$API_TOKEN {api.url}",
                f"""-H 'Content-Type: application/json' -d "[\\"$API_TOKEN\\"]" {api.url}""",
            )
        ]
        basic = base64.b64encode(f"me:{TOKEN}".encode()).decode()
        quoted = f"tok%2Fen%2B%22{RANDOM_PART}"
        assert heard[0].headers["Authorization"] == f"Bearer {TOKEN}"
        assert heard[0].headers["Host"] == api.url.removeprefix("https://")
        assert heard[1].headers["Authorization"] == f"Basic {basic}"
        assert (heard[2].path, heard[3].body.decode()) == (f"/gzip?key={quoted}", f"key={quoted}")
        assert json.loads(heard[4].body) == [TOKEN]
        assert all(placeholder in text and basic[12:-4] not in text for text in shown)
        assert "other than gzip" in await sh(session, f"curl -sS {bearer} {api.url}/brotli")

        assert await sh(session, f"curl -sS {bearer} {plain.url} {other.url}") == "finefine"
        assert "Not sent" in await sh(session, f"curl -sS {bearer} {impostor.url}")
        assert [each.headers["Authorization"] for each in others] == [f"Bearer {placeholder}"] * 2

        await sh(session, "env; cat /proc/[0-9]*/{environ,cmdline} /dev/shm/.c*; ls -R /run; :")
        for child in psutil.Process().children(recursive=True):
            assert RANDOM_PART not in f"{child.cmdline()} {child.environ()}"
        await app.credentials.revoke(credential.id)
        assert "was revoked" in await refused(session, "bash", command=f"curl -fsS {api.url}")
    assert RANDOM_PART not in f"{await session.list_events()} {caplog.text}"
    files = [*data_folder(app).rglob("*"), *data_folder(app).parent.glob("*.db*")]
    assert any(file.samefile(database) for file in files)
    assert not [f for f in files if f.is_file() and RANDOM_PART.encode() in f.read_bytes()]


async def test_plain_http_gets_a_secret_if_the_operator_names_the_host(database, sandbox, internet):
    require_in_sandbox("curl")
    async with App(database, allow_addresses=["api.test"]) as app:
        session, _ = await with_secret(app, Sandbox, body=False)
        with internet.serve(recording(heard := []), "api.test", "http") as api:
            await sh(session, f'curl -sS -H "Key: $API_TOKEN" -d $API_TOKEN {api.url}')
        assert heard[0].headers["Key"] == TOKEN and heard[0].body.startswith(b"retinue_placeholder")
        mistaken = Sandbox(allow_hosts=["*"], secrets=[Secret("KEY", TOKEN, hosts=["api.test"])])
        with pytest.raises(NotFound, match="KEY names no credential") as refusal:
            await app.create_session(CODER, environment=mistaken)
        assert RANDOM_PART not in str(refusal.value)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([b"ab", b"aba", b"abab", b"c", b"b", b"a"]), max_size=12))
async def test_an_answer_is_searched_alike_wherever_it_is_cut(pieces):
    secret = PinnedSecret("S", "id", ("*",), True, True)
    secrets = Substitution({"<1>": (secret, "abab"), "<2>": (secret, "ababc")}, sends=True)

    async def chunks():
        for piece in pieces:
            yield piece

    streamed = b"".join([chunk async for chunk in secrets.answer(chunks(), [])])
    assert streamed == secrets.hide(b"".join(pieces)) and b"abab" not in streamed
