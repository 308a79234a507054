import asyncio
import threading

import pytest

from retinue import App, DefinitionError, Local, Repository, TurnFailed, TurnInterrupted
from retinue.core.manifest import PinnedRepository
from retinue.workspace import mounting
from retinue.workspace.addresses import AddressGuard
from retinue.workspace.checkout import check_out
from tests.workspace.bench import briefing, ok, root_of, start, worker
from tests.workspace.servers import commit, git, git_backend, serve

pytestmark = pytest.mark.sqlite


@pytest.fixture
def origin(tmp_path):
    commit(tmp_path / "served/shop", a="main")
    return tmp_path / "served/shop"


async def checkouts(session):
    events = await session.list_events()
    return [(e.mount, e.commit) for e in events if e.type == "workspace.repository_checked_out"]


async def failure_of(session):
    with pytest.raises(TurnFailed) as failure:
        await briefing(session)
    return failure.value


async def test_it_is_checked_out_once_and_the_commit_is_a_fact(app, origin):
    session = await app.create_session(worker(), inputs=[Repository(origin)])
    head = commit(origin, a="after the session was created")
    await ok(session, "write", file_path="shop/mine", content="work")
    commit(origin, a="after the checkout")
    await session.attach(Repository(origin, mount="second/copy"))
    assert await ok(session, "read", file_path="shop/a") == "1\tafter the session was created"
    assert await ok(session, "read", file_path="shop/mine") == "1\twork"
    assert await checkouts(session) == [
        ("shop", head),
        ("second/copy", git(origin, "rev-parse", "HEAD")),
    ]
    objects = (root_of(app, session) / "shop/.git/objects").rglob("*")
    assert {path.stat().st_nlink for path in objects if path.is_file()} == {1}


async def test_a_ref_is_a_branch_a_tag_a_commit_or_any_other(app, origin):
    git(origin, "checkout", "-b", "feature")
    commits = {"feature": commit(origin, a="feature")}
    git(origin, "checkout", "--detach", "main")
    commits["v1"] = commit(origin, a="v1")
    git(origin, "tag", "v1")
    commits["refs/pull/1/head"] = commit(origin, a="refs/pull/1/head")
    git(origin, "update-ref", "refs/pull/1/head", "HEAD")
    git(origin, "checkout", "main")
    refs = {ref: ref for ref in ("main", *commits)} | {commits["feature"][:10]: "feature"}
    inputs = [Repository(origin, ref=ref, mount=ref) for ref in refs]
    session = await app.create_session(worker(), inputs=inputs)
    await briefing(session)
    assert {ref: (root_of(app, session) / ref / "a").read_text() for ref in refs} == refs

    await session.attach(Repository(origin, ref="a"))
    failure = await failure_of(session)
    assert (failure.code, "remote ref a" in str(failure)) == ("repository_unavailable", True)


async def test_a_wrong_token_is_rotated_and_a_revoked_one_stops_the_next_run(app, origin):
    token = await app.credentials.add("deploy key", "wrong")
    with serve(git_backend(origin.parent, "right")) as server:
        inputs = [Repository(f"{server.url}/shop", credential=token.id)]
        session = await app.create_session(worker(), inputs=inputs)
        assert "refused the credential" in str(await failure_of(session))
        await app.credentials.rotate(token.id, "right")
        assert await ok(session, "read", file_path="shop/a") == "1\tmain"
    await app.credentials.revoke(token.id)
    failure = await failure_of(session)
    assert failure.code == "resource_denied"
    assert f"/shop: its credential deploy key ({token.id}) was revoked" in str(failure)
    await session.detach("shop")
    assert await ok(session, "glob", pattern="**") == "(no matches)"


async def test_a_token_follows_no_redirect_and_is_not_echoed(app, origin):
    def answer(request):
        if request.path.startswith("/moved"):
            return 302, {"Location": f"{elsewhere.url}/shop/info/refs?service=git-upload-pack"}, b""
        echo = f"Bad: swordfish {request.headers['Authorization']}\n"
        return 403, {"Content-Type": "text/plain"}, echo.encode()

    token = await app.credentials.add("git", "swordfish")
    with serve(git_backend(origin.parent)) as elsewhere, serve(answer) as server:
        for path, told in {"moved": "redirects", "echo": "Bad: [secret] Basic [secret]"}.items():
            inputs = [Repository(f"{server.url}/{path}", credential=token.id)]
            assert told in str(await failure_of(await app.create_session(worker(), inputs=inputs)))
    assert elsewhere.paths == []


async def test_an_untrusted_url_reaches_only_allowed_addresses(app, database, origin):
    with serve(git_backend(origin.parent)) as server:
        expert = worker(inputs=[Repository(f"{server.url}/shop", untrusted=True)])
        assert (await failure_of(await app.create_session(expert))).code == "address_refused"
        assert server.paths == []
        async with App(database, allow_addresses=["127.0.0.1"]) as allowing:
            await ok(await allowing.create_session(expert), "read", file_path="shop/a")


async def test_git_dials_the_address_that_was_checked(origin, tmp_path):
    async def resolver(host):
        return ["127.0.0.2"]

    guard = AddressGuard(["127.0.0.2"], resolver=resolver)
    with serve(git_backend(origin.parent), host="127.0.0.2") as server:
        url = f"http://localhost:{server.server_port}/shop"
        pinned = PinnedRepository(mount="a", url=url, ref=None, credential_id=None, untrusted=True)
        head = await check_out(pinned, None, tmp_path / "clone", guard, 60)
    assert head == git(origin, "rev-parse", "HEAD")


async def test_an_interrupted_checkout_leaves_nothing_and_is_done_again(app, origin, tmp_path):
    asked, go_on = threading.Event(), threading.Event()

    def stall():
        asked.set()
        go_on.wait(60)

    with serve(git_backend(origin.parent, on_request=stall)) as server:
        inputs, local = [Repository(f"{server.url}/shop")], Local(tmp_path / "work")
        session = await app.create_session(worker(), inputs=inputs, environment=local)
        turn = await start(session)
        await asyncio.to_thread(asked.wait, 60)
        await turn.interrupt()
        with pytest.raises(TurnInterrupted):
            await turn.result()
        go_on.set()
        assert await ok(session, "read", file_path="shop/a") == "1\tmain"
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["shop"]


async def test_a_clone_that_did_not_reach_its_mount_is_not_cloned_again(app, origin, monkeypatch):
    def fail(*arguments):
        raise OSError("The disk went away")

    session = await app.create_session(worker(), inputs=[Repository(origin)])
    with monkeypatch.context() as patch:
        patch.setattr(mounting, "move_in", fail)
        assert (await failure_of(session)).code == "workspace_failed"
    commit(origin, a="later")
    assert await ok(session, "read", file_path="shop/a") == "1\tmain"
    assert len(await checkouts(session)) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "https://user:swordfish@git.invalid/a"},
        {"url": "HTTPS://swordfish@git.invalid/a"},
        {"url": "https://git.invalid/a?token=swordfish"},
        {"url": "--upload-pack=true"},
        {"url": "/srv/a", "ref": "--orphan=a"},
        {"url": "/srv/a", "untrusted": True},
        {"url": "ssh://git.invalid/a", "credential": "cred_1"},
    ],
)
def test_a_secret_or_an_option_in_a_declaration_is_refused(arguments):
    with pytest.raises(DefinitionError) as refusal:
        Repository(**arguments)
    assert "swordfish" not in str(refusal.value)
